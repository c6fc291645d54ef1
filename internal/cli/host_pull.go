package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) hostPullCommand() *cobra.Command {
	run := &phases.HostPullRun{}
	cmd := &cobra.Command{
		Use:   "pull",
		Short: "Pull kubeadm's images for this node, ahead of its join",
		Long: `Pulls the images of the control plane's components or, on a worker, those of kube-proxy
and the sandbox. It needs no cluster, so 'up' runs it while the first control plane starts.
It pulls nothing where imagePullPolicy is Never.`,
		Example: "  kubeadm-vsphere host pull --bundle bundle",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.HostPull(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.HostPullResult) {
				switch {
				case len(result.Images) == 0:
					_, _ = fmt.Fprintf(w, "%s pulls no image: its imagePullPolicy is Never.\n", result.Node)
				case !run.DryRun:
					_, _ = fmt.Fprintf(w, "%s has its %s.\n", result.Node, term.Count(len(result.Images), "image"))
				}
			})
		},
	}
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	return cmd
}
