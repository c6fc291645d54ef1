package cli

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	run := &phases.KubeconfigRun{}
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print an administrator's kubeconfig that expires",
		Long: `Makes a key on this machine, has the cluster sign it, and prints a kubeconfig with both.
The user's name tells the audit log who asked. It needs no kubeconfig itself: without one
for this cluster, it gets its access from a control plane over SSH.

What it prints is a secret, and Kubernetes cannot revoke a certificate. Keep --ttl short.`,
		Example: `  (umask 077; kubeadm-vsphere kubeconfig > prod.conf)
  kubeadm-vsphere kubeconfig --ttl 1h -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.Kubeconfig(), run)
			if refusalOf(err) != nil && !a.structured() {
				a.reported = true // standard output is somebody's kubeconfig
				return cmp.Or(printFindings(a.Err, withRefusal(run.Findings, err)), err)
			}
			return reportFile(a, run.Findings, ifDone(run.Result, err), err, func(r *phases.KubeconfigResult) ([]byte, error) {
				return []byte(r.Kubeconfig), nil
			})
		},
	}
	cmd.Flags().DurationVar(&run.TTL, "ttl", 24*time.Hour, "how long the certificate is valid; at least 10m")
	a.topologyFlag(cmd)
	return cmd
}
