package reconfigure

import (
	"cmp"
	"context"
	"net"
	"slices"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

// Node is the control plane that a command runs on.
type Node struct {
	*node.Local
	Client *kube.Client
	Trial  staticpod.Trial
	// Dial reaches this node's own API server. It is nil but in tests.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Plan is what separates one control plane from cluster.yaml.
type Plan struct {
	// Changes and Findings are about this node's files, and Cluster is about the objects, which are the same from every control plane.
	Changes  Changes
	Findings bootstrap.Findings
	Cluster  *ClusterPlan
	// Unproved says, after the work, what could not be seen to hold.
	Unproved bootstrap.Findings

	// record is the node's, and wanted what cluster.yaml says.
	record applied.Record
	wanted applied.ControlPlane
	// config gives the settings that cannot change.
	config  *controlplane.Config
	kubeadm *generator

	trial staticpod.Change
	// fileNames holds the trial's files as the bundle names them.
	fileNames       []string
	certificatesDir string
	// newSANs is nil unless the API server, which listens at address, needs a new certificate.
	newSANs []string
	address string
}

// comparison is one call of Compare.
type comparison struct {
	*Node
	*Plan
	wantedConfig *controlplane.Config
	manifests    []*controlplane.Manifest
	// upgrading says that kubeadm's upgrade is to follow.
	upgrading bool
}

// Compare changes nothing. It runs kubeadm in a scratch folder.
func (n *Node) Compare(ctx context.Context) (*Plan, error) {
	objects, err := n.Client.ReadSystem(ctx)
	if err != nil {
		return nil, err
	}
	c, err := n.newComparison()
	if err != nil {
		return nil, err
	}
	if c.Cluster, err = CompareCluster(objects, c.wanted, c.record.ControlPlane); err != nil {
		return nil, err
	}
	if err := c.compareNode(ctx, c.Cluster.config); err != nil {
		return nil, err
	}
	return c.Plan, c.Cluster.compareCoreDNSPatches(ctx, c.kubeadm)
}

func (n *Node) newComparison() (_ *comparison, err error) {
	c := &comparison{Node: n, Plan: &Plan{}}
	if c.manifests, err = controlplane.ReadManifests(n.Host); err != nil {
		return nil, err
	}
	if controlplane.Find(c.manifests, controlplane.APIServer) == nil {
		return nil, bootstrap.Findings{checks.NodeMismatch.Finding(n.Name, "is planned as a control plane, but has no "+host.APIServerManifest,
			"put that file back, or correct the pools in cluster.yaml")}.Err()
	}
	if c.record, err = applied.Read(n.Host); err != nil {
		return nil, err
	}
	wanted, err := applied.Of(n.Files)
	if err != nil {
		return nil, err
	}
	c.wanted = wanted.ControlPlane
	c.wantedConfig, err = c.wanted.Config()
	return c, err
}

func (c *comparison) compareNode(ctx context.Context, config *controlplane.Config) (err error) {
	c.config, c.certificatesDir = config, cmp.Or(config.Text("certificatesDir"), kubeadm.DefaultCertificatesDir)
	if c.kubeadm, err = c.newGenerator(ctx, controlplane.Find(c.manifests, controlplane.APIServer)); err != nil {
		return err
	}
	if err := c.comparePods(ctx); err != nil {
		return err
	}
	for _, compare := range []func() error{c.compareFiles, c.compareSANs, c.compareKubeVIP} {
		if err := compare(); err != nil {
			return err
		}
	}
	c.sortPods()
	return nil
}

// sortPods puts kube-vip last, since it needs the API server.
func (p *Plan) sortPods() {
	order := append(lists.Map(restartOrder, controlplane.Component.Path), host.KubeVIPManifest)
	slices.SortFunc(p.trial.Pods, func(a, b kubelet.File) int { return slices.Index(order, a.Path) - slices.Index(order, b.Path) })
}

func (p *Plan) restarts(manifest string) bool {
	return slices.ContainsFunc(p.trial.Pods, func(file kubelet.File) bool { return file.Path == manifest })
}

// AllChanges lists those of the node and of the cluster together.
func (p *Plan) AllChanges() (all Changes) {
	all.Join(p.Changes)
	all.Join(p.Cluster.Changes)
	return all
}

// Unrecorded reports whether a record, or a file that only kubeadm reads, is behind cluster.yaml. To mend that changes nothing that runs.
func (p *Plan) Unrecorded() bool {
	record := p.Cluster.record
	return len(p.trial.Files) > 0 || !p.record.ControlPlane.Equal(p.wanted) ||
		slices.Contains(record.Behind, p.kubeadm.local.NodeRegistration.Name) ||
		!p.Cluster.recorded || !record.Config.Equal(p.wanted) || !record.Addons.Equal(p.wanted)
}
