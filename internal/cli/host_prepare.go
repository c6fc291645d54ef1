package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) hostPrepareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prepare",
		Short: "Make this VM fit to be a node",
		Long: `Sets up the kernel, turns swap off, installs and configures containerd, and installs and
holds kubeadm, the kubelet and kubectl, with apt or dnf. It asks nothing.

It does only what is missing, and leaves alone a file that you have changed. On a node that
has joined it changes no package. Running it again is safe, and finishes a run that was cut short.`,
		Example: `  # From a bundle; --dry-run lists the steps
  kubeadm-vsphere host prepare --bundle bundle

  # On a VM that will join by token alone
  kubeadm-vsphere host prepare --kubernetes-version 1.34.3`,
		Args: cobra.NoArgs,
	}
	run := &phases.HostRun{}
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	installCommandFlag(cmd, &run.InstallCommand)
	flags := cmd.PersistentFlags()
	flags.StringVar(&run.Repository, "repository", "", "the packages' `URL`, in place of install.repository")
	flags.StringVar(&run.KubernetesVersion, "kubernetes-version", "", "the `release` to prepare for, in place of a bundle or cluster.yaml")
	flags.StringVar(&run.ImageRepository, "image-repository", "", "with --kubernetes-version: the cluster's image `mirror`")
	flags.BoolVar(&run.IPv6, "ipv6", false, "with --kubernetes-version: the cluster uses IPv6")

	return workflowCommand(cmd, phases.HostPrepare(), func(cmd *cobra.Command, _ []string, chosen phases.Workflow[*phases.HostRun]) error {
		run.Options = a.options()
		err := execute(a, cmd, chosen, run)
		return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.HostResult) {
			switch {
			case run.DryRun:
			case result.Changed:
				_, _ = fmt.Fprintf(w, "Made %s on %s.\n", term.Count(len(result.Steps), "change"), result.Node)
			default:
				_, _ = fmt.Fprintf(w, "Nothing was changed on %s.\n", result.Node)
			}
		})
	})
}
