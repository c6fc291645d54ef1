package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) renderCommand() *cobra.Command {
	run := &phases.RenderRun{}
	cmd := &cobra.Command{
		Use:   "render",
		Short: "Write the files of every node and addon into a bundle",
		Long: `Reads cluster.yaml and vCenter, runs the checks, and writes a bundle: kubeadm's and the
kubelet's files for each node, and the addons as a kustomization. The same input gives
the same bytes and no secret is among them, so a bundle can live in git.

The bundle appears whole or not at all. It replaces only an empty folder, or an earlier
bundle in which nothing was added or edited.`,
		Example: `  kubeadm-vsphere render --out bundle
  kubeadm-vsphere render --out bundle --topology topology.yaml
  kubeadm-vsphere render --out bundle --diff`,
		Args: cobra.NoArgs,
	}
	a.topologyFlag(cmd)
	cmd.PersistentFlags().StringVar(&run.Out, "out", "bundle", "the bundle's `folder`")
	cmd.PersistentFlags().BoolVar(&run.Diff, "diff", false, "write nothing; show how the bundle is out of date, and exit with 1 if it is")
	_ = cmd.MarkPersistentFlagDirname("out")

	return workflowCommand(cmd, phases.Render(), func(cmd *cobra.Command, _ []string, chosen phases.Workflow[*phases.RenderRun]) error {
		run.Options = a.options()
		err := execute(a, cmd, chosen, run)
		result := ifDone(run.Result(), err)
		if run.Finished {
			result = new(run.Result()) // a bundle that is out of date is a refusal with a result
		}
		return report(a, run.Findings, result, err, func(w io.Writer, _ *phases.RenderResult) { printRendered(w, run) })
	})
}

func printRendered(w io.Writer, run *phases.RenderRun) {
	switch result := run.Result(); {
	case result.Written:
		_, _ = fmt.Fprintf(w, "Wrote %s for %s. Its README.md says what to run on each.\n", run.Out, term.Count(len(result.Nodes), "node"))
	case len(run.Differences) > 0:
		printDifferences(w, run.Differences)
	case run.Finished && run.Diff:
		_, _ = fmt.Fprintf(w, "%s is up to date.\n", run.Out)
	default:
		_, _ = fmt.Fprintln(w, "Nothing was written.")
	}
}

func printDifferences(w io.Writer, differences []phases.Difference) {
	const mostToList = 100
	var rows [][]string
	for _, difference := range differences {
		if difference.Diff != "" {
			_, _ = fmt.Fprintln(w, difference.Diff)
		}
		rows = append(rows, []string{difference.Change, difference.Path})
	}
	if len(rows) > mostToList {
		rows = append(rows[:mostToList], []string{"", fmt.Sprintf("%d more; -o json lists them", len(differences)-mostToList)})
	}
	term.Table(w, []string{"WOULD", "FILE"}, rows)
}
