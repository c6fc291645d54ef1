package cli

import (
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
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
		RunE: func(*cobra.Command, []string) error {
			if err := a.verifyBundle(); err != nil {
				return err
			}
			cluster, err := a.source().Cluster()
			if err != nil {
				return err
			}
			accounts, err := a.accounts.Addons(cluster)
			if err != nil {
				return err
			}
			secrets, err := addons.Secrets(cluster, accounts)
			if err != nil {
				return err
			}
			for i, account := range accounts {
				a.progress.Printf("the addons will log in to %s as %s", cluster.VCenters[i].Server, account.User)
			}
			if a.structured() {
				return report(a, nil, struct {
					metav1.TypeMeta
					Items []corev1.Secret `json:"items"`
				}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, secrets}, nil)
			}
			text, err := addons.EncodeSecrets(secrets)
			if err == nil {
				_, err = a.Out.Write(text)
			}
			return err
		},
	}
	a.bundleFlag(cmd)
	return cmd
}
