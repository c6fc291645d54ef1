// Package phases holds a workflow for every command: a short list of named phases that can be listed, skipped,
// run alone, or run dry.
//
// Each workflow has a run type that embeds [Options]. Fill in its inputs, pass it to [Workflow.Run], read its
// results, and call Close. A finding of severity error stops a run with a [*bootstrap.Refusal], wrong input
// gives [bootstrap.Problems], and [bootstrap.Fix] says what to do about any other error.
package phases
