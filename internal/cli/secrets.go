package cli

import (
	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) secretsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "secrets",
		Short: "Print the Secrets that hold the addons' vCenter login",
		Long: `Prints the cloud provider's Secret and, with CSI, the driver's. They hold the password,
which is why no bundle has them. The account is that of addonCredentialsFile, or else the
one that reads vCenter. vCenter is not called, so the login is not tried.

init and apply write these Secrets themselves. Use this to carry them to a node
(init --secrets), or to encrypt them for git.`,
		Example: `  (umask 077; kubeadm-vsphere secrets > secrets.yaml)
  kubeadm-vsphere secrets | kubectl apply --server-side -f -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run := &phases.PrintRun[phases.SecretsResult]{Options: a.options()}
			err := execute(a, cmd, phases.Secrets(), run)
			return reportFile(a, run.Findings, run.Result, err, func(r *phases.SecretsResult) ([]byte, error) {
				return addons.EncodeSecrets(r.Items)
			})
		},
	}
	a.bundleFlag(cmd)
	return cmd
}
