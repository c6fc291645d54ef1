package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) hostWatcherKubeconfigCommand() *cobra.Command {
	run := &phases.WatcherKubeconfigRun{}
	return &cobra.Command{
		Use:   "watcher-kubeconfig",
		Short: "Give the watcher on this control plane a new token",
		Long: `Requests a token of the ServiceAccount that recoverWatch installs, with this control plane's
admin.conf, and writes a kubeconfig with it under /run. The watcher's systemd unit runs
this before each start.`,
		Example: "  kubeadm-vsphere host watcher-kubeconfig",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.WatcherKubeconfig(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.WatcherKubeconfigResult) {
				if !run.DryRun {
					_, _ = fmt.Fprintf(w, "Wrote %s.\n", result.Path)
				}
			})
		},
	}
}
