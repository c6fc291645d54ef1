package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) configImportCommand() *cobra.Command {
	run := &phases.ImportRun{Stdin: a.answers}
	cmd := &cobra.Command{
		Use:   "import [FILE...]",
		Short: "Print a cluster.yaml made from an existing cluster or its files",
		Long: `Reads vsphere.conf (in-tree, or the provider's INI or YAML), csi-vsphere.conf, manifests
that hold them, kubeadm files from v1beta2 on, and the files of the kubelet and kube-proxy.
A FILE of - is standard input. Each setting is carried over, or reported on standard error
as not in effect or not imported. Passwords are never printed or copied.

--from-cluster reads the same from the API server, and pins each Node's name and address.
Where sources disagree, the cluster comes first, then the files in their order.

To find the Nodes' VMs, your login goes only to the host and port in VSPHERE_SERVER or
GOVC_URL, verified as for config init. With neither set, it asks before it logs in to a
vCenter that the sources name; without a terminal or --yes, it skips the look-up.`,
		Example: `  kubeadm-vsphere config import --from-cluster > cluster.yaml
  kubeadm-vsphere config import --from-cluster /etc/kubernetes/vsphere.conf > cluster.yaml
  kubectl get nodes,pods,daemonsets,deployments,statefulsets,storageclasses,configmaps,secrets -A -o json > objects.json
  kubeadm-vsphere config import --objects objects.json > cluster.yaml
  kubeadm-vsphere config import kubeadm.yaml vsphere.conf csi-vsphere.conf > cluster.yaml`,
		Args: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 && !run.FromCluster && run.Objects == "" {
				return errors.New("name the files to import, or pass --from-cluster")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, files []string) error {
			run.Options, run.Files = a.options(), files
			err := execute(a, cmd, phases.ImportConfig(), run)
			return reportFile(a, run.Findings, run.Result, err, func(r *phases.ImportResult) ([]byte, error) { return []byte(r.Text), nil })
		},
	}
	cmd.Flags().BoolVar(&run.FromCluster, "from-cluster", false, "read the cluster that --kubeconfig names")
	cmd.Flags().StringVar(&run.Objects, "objects", "", "a `file` from 'kubectl get -o json' to read in place of the API server")
	return cmd
}
