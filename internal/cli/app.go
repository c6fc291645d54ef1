package cli

import (
	"bufio"
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// app is one run of the program.
type app struct {
	// With --progress json, Err turns each line into an event.
	Streams
	flags commonFlags
	// format is parsed ahead of the other flags, so that an error in those is reported in it too.
	format   outputFlags
	progress *term.Progress
	// events is nil without --progress json.
	events *eventStream

	// started tells an error of the command from one in its usage, and reported says that the result is printed.
	started, reported bool
	// pending says that a dry run has met a change.
	pending bool
	// differs says that there are changes, and that the exit status is to tell.
	differs bool
	// noted holds the findings so far, of which the first shown are on standard output already.
	noted bootstrap.Findings
	shown int

	ctx         context.Context
	stopTimeout func()
	answers     *bufio.Reader
}

func newApp(streams Streams, format outputFlags) *app {
	a := &app{Streams: streams, format: format, answers: bufio.NewReader(streams.In), stopTimeout: func() {}}
	if format.progress == "json" {
		a.events = newEventStream(streams.Err)
		a.Err = a.events
	}
	a.progress = term.NewProgress(a.Err)
	return a
}

// options is what every workflow takes.
func (a *app) options() phases.Options {
	return phases.Options{
		Config: a.flags.config, Topology: a.flags.topology, Bundle: a.flags.bundle,
		Kubeconfig: a.flags.kubeconfig, KubeContext: a.flags.kubeContext,
		IgnoreChecks: a.flags.ignoreChecks, DryRun: a.flags.dryRun, AllowUnnamedVCenter: a.flags.yes,
		Report: a.prose(), Progress: a.progress, Events: a.onEvent, Ask: a.asker(), Approve: a.approve,
	}
}

// prose is where results in words go: standard output, unless that is kept for JSON or YAML.
func (a *app) prose() io.Writer {
	if a.structured() {
		return a.progress
	}
	return term.Cleaning(a.Out)
}

func (a *app) onEvent(event phases.Event) {
	a.events.send(event)
	switch {
	case event.Type == phases.FindingEvent:
		a.noted = append(a.noted, *event.Finding)
	case event.Type != phases.PreviewEvent:
	case !a.structured():
		// Warnings come before the change that they are about.
		_, _ = io.WriteString(a.prose(), event.Message)
		_ = printFindings(a.Out, a.noted[a.shown:])
		a.shown = len(a.noted)
	case a.events == nil:
		_, _ = io.WriteString(a.progress, event.Message)
	}
}

// workflowRun is what the runs of package phases have in common.
type workflowRun interface {
	Close()
	Pending() bool
}

// execute runs a workflow. Only a command that lets its user choose phases prints a line for each.
func execute[R workflowRun](a *app, cmd *cobra.Command, workflow phases.Workflow[R], run R) error {
	var phaseLines io.Writer
	if cmd.Annotations[hasPhases] != "" && a.events == nil {
		phaseLines = a.progress
	}
	defer run.Close()
	err := workflow.Run(cmd.Context(), run, phaseLines)
	a.pending = run.Pending()
	return err
}
