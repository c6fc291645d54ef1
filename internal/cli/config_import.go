package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/importer"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
)

func (a *app) configImportCommand() *cobra.Command {
	var fromCluster bool
	var objects string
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
  kubeadm-vsphere config import kubeadm.yaml vsphere.conf csi-vsphere.conf > cluster.yaml`,
		Args: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 && !fromCluster && objects == "" {
				return errors.New("name the files to import, or pass --from-cluster")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, files []string) error {
			sources := importer.New()
			if fromCluster || objects != "" {
				if err := a.importCluster(cmd.Context(), sources, objects); err != nil {
					return err
				}
			}
			if err := a.importFiles(sources, files); err != nil {
				return err
			}
			if fromCluster || objects != "" {
				if err := a.importVMs(cmd.Context(), sources); err != nil {
					return err
				}
			}
			result, err := sources.Finish()
			if err != nil {
				return err
			}
			return a.printImport(result)
		},
	}
	cmd.Flags().BoolVar(&fromCluster, "from-cluster", false, "read the cluster that --kubeconfig names")
	cmd.Flags().StringVar(&objects, "objects", "", "a `file` from 'kubectl get -o yaml' to read in place of the API server")
	return cmd
}

func (a *app) importCluster(ctx context.Context, sources *importer.Import, dump string) error {
	defer a.progress.Working("Reading the cluster")()
	snapshot, err := kube.Read(ctx, dump, a.flags.kubeconfig, importer.Kinds...)
	if err != nil {
		return err
	}
	return sources.AddCluster(ctx, snapshot)
}

// importFiles goes on after a wrong file, so that one run names them all.
func (a *app) importFiles(sources *importer.Import, files []string) error {
	var problems input.Problems
	for _, name := range files {
		var text []byte
		var err error
		if name == "-" {
			name = "standard input"
			text, err = input.Read(name, a.answers)
		} else {
			text, err = input.ReadFile(name)
		}
		if err == nil {
			err = sources.AddFile(name, text)
		}
		wrong, isWrong := errors.AsType[input.Problems](err)
		if err != nil && !isWrong {
			return err
		}
		problems = append(problems, wrong...)
	}
	return problems.Err()
}

func (a *app) importVMs(ctx context.Context, sources *importer.Import) error {
	named, err := credentials.VCenterFromEnvironment()
	if err != nil {
		return err
	}
	sources.AddVCenter(named)
	return sources.FindVMs(ctx, importer.LiveFinder(a.resolver(), a.progress))
}

func (a *app) printImport(result importer.Result) error {
	if a.structured() {
		return report(a, result.Findings, struct {
			Cluster *bootstrap.Cluster `json:"cluster"`
		}{result.Cluster}, nil)
	}
	text, err := result.YAML()
	if err != nil {
		return err
	}
	if _, err := a.Out.Write(text); err != nil {
		return err
	}
	return printFindings(a.Err, result.Findings)
}
