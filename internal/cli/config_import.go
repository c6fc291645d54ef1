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
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vcenter"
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
It finds the Nodes' VMs in the vCenter that the sources name, or else in that of
VSPHERE_SERVER or GOVC_URL. Where sources disagree, the cluster comes first, then the
files in their order.`,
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
	return sources.FindVMs(ctx, func(ctx context.Context, server bootstrap.VCenter, authorities []byte, uuids []string) ([]bootstrap.VM, error) {
		account, err := a.accounts.Reader(&bootstrap.Cluster{}, server)
		if err != nil {
			return nil, err
		}
		defer a.progress.Working("Finding the Nodes' VMs")()
		session, err := vcenter.Connect(ctx, server, authorities, account)
		if err != nil {
			return nil, err
		}
		defer session.Close()
		topology, err := vcenter.Sessions{session}.Find(ctx, uuids...)
		if err != nil {
			return nil, err
		}
		return topology.VCenters[0].Others, nil
	})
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
