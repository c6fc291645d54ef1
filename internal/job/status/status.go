// Package status sums up a cluster from what an examination has read and found. It reads nothing itself.
package status

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Facts is what could be read.
type Facts struct {
	Cluster *bootstrap.Cluster
	// Objects is nil if the API server was not read. NoCluster says that there is none yet.
	Objects   *kube.Snapshot
	NoCluster bool
	// Plan is nil if a vCenter was not read. Its VMs, and those of VMOf, which is by Node, are Topology's.
	Plan     *bootstrap.Plan
	Topology *bootstrap.Topology
	VMOf     map[string]*bootstrap.VM
	Members  []etcd.Member
	Findings bootstrap.Findings
	// Certificates holds those that could be read.
	Certificates []certs.Certificate
}

// Summary is how a cluster stands.
type Summary struct {
	// Cluster and KubernetesVersion are those of cluster.yaml.
	Cluster           string `json:"cluster"`
	KubernetesVersion string `json:"kubernetesVersion"`
	// Healthy says that all was looked at, and is well.
	Healthy bool `json:"healthy"`
	// Nodes lists the Nodes and the pools' VMs that have none, the control planes first.
	Nodes []Node `json:"nodes"`
	// Etcd is nil if etcd was not asked.
	Etcd   *Etcd   `json:"etcd,omitempty"`
	Addons []Addon `json:"addons"`
	Work   []Work  `json:"work"`
	// Certificates holds those that could be read.
	Certificates []certs.Certificate `json:"certificates,omitempty"`
	// Backups is empty unless cluster.yaml asks for them.
	Backups []Backup `json:"backups,omitempty"`
}

// Node is a Node beside its VM. Either may be missing.
type Node struct {
	Name string         `json:"name"`
	Role bootstrap.Role `json:"role"`
	Pool string         `json:"pool"`
	// Joined and Ready are nil if the Nodes were not read.
	Joined   *bool  `json:"joined"`
	Ready    *bool  `json:"ready"`
	Cordoned bool   `json:"cordoned,omitempty"`
	Version  string `json:"version"`
	// IPs holds the Node's addresses or, without a Node, the planned ones.
	IPs   []string      `json:"ips"`
	VM    string        `json:"vm"`
	Power fencing.State `json:"power"`
}

// IsReady reports whether the Node was seen Ready.
func (n Node) IsReady() bool { return n.Ready != nil && *n.Ready }

// IsRunning reports whether the VM was seen running.
func (n Node) IsRunning() bool { return n.Power == fencing.Running }

// Etcd counts the members that have a vote.
type Etcd struct {
	Members int `json:"members"`
	Healthy int `json:"healthy"`
	Quorum  int `json:"quorum"`
}

// Addon counts the pods of a DaemonSet or Deployment. Its name is NAMESPACE/NAME.
type Addon struct {
	Name    string `json:"name"`
	Ready   int    `json:"ready"`
	Desired int    `json:"desired"`
}

// IsReady reports whether all its pods are.
func (a Addon) IsReady() bool { return a.Ready >= a.Desired }

// Work is something that is left to do.
type Work struct {
	Kind     WorkKind `json:"kind"`
	Subjects []string `json:"subjects"`
}

// WorkKind says what is left to do. The subjects of Lock are commands, those of Change are components, and all others are nodes.
type WorkKind string

// The kinds of work.
const (
	Join              WorkKind = "join"
	Upgrade           WorkKind = "upgrade"
	Change            WorkKind = "change"
	Remove            WorkKind = "remove"
	Lock              WorkKind = "lock"
	UnfinishedUpgrade WorkKind = "unfinished-upgrade"
)

// Summarize puts the facts side by side.
func Summarize(f Facts) *Summary {
	s := &Summary{
		Cluster: f.Cluster.Name, KubernetesVersion: f.Cluster.KubernetesVersion,
		Etcd: etcdOf(f.Members), Addons: addonsOf(f.Objects), Work: []Work{},
		Certificates: f.Certificates, Backups: f.backups(),
	}
	subjects := map[WorkKind][]string{}
	s.Nodes, subjects[Remove] = f.nodes()
	for _, node := range s.Nodes {
		if node.Joined != nil && !*node.Joined {
			subjects[Join] = append(subjects[Join], node.Name)
		} else if release.IsBefore(node.Version, f.Cluster.KubernetesVersion) {
			subjects[Upgrade] = append(subjects[Upgrade], node.Name)
		}
	}
	kindOf := map[string]WorkKind{checks.ChangePending.ID: Change, checks.ClusterLocked.ID: Lock, checks.UpgradeUnderWay.ID: UnfinishedUpgrade}
	for _, finding := range f.Findings {
		if kind, found := kindOf[finding.Check]; found {
			subjects[kind] = append(subjects[kind], finding.Subject)
		}
	}
	for _, kind := range []WorkKind{Lock, UnfinishedUpgrade, Join, Upgrade, Change, Remove} {
		if len(subjects[kind]) > 0 {
			s.Work = append(s.Work, Work{kind, subjects[kind]})
		}
	}

	s.Healthy = f.Findings.Err() == nil && len(s.Nodes) > 0 && s.Etcd != nil && s.Etcd.Healthy == s.Etcd.Members &&
		!slices.ContainsFunc(f.Findings, func(f bootstrap.Finding) bool { return f.Check == checks.NotChecked.ID }) &&
		!slices.ContainsFunc(s.Nodes, func(n Node) bool { return !n.IsReady() || !n.IsRunning() }) &&
		!slices.ContainsFunc(s.Addons, func(a Addon) bool { return !a.IsReady() })
	return s
}

// nodes also names the Nodes whose VM is in no pool.
func (f Facts) nodes() (nodes []Node, unplanned []string) {
	power := fencing.States(cmp.Or(f.Topology, &bootstrap.Topology{}))
	var members []bootstrap.Node
	if f.Plan != nil {
		members = slices.Concat(f.Plan.Nodes, f.Plan.LeftOut)
	}
	withoutNode := map[*bootstrap.VM]bootstrap.Node{}
	for _, member := range members {
		withoutNode[member.VM] = member
	}

	nodes = []Node{}
	objects := cmp.Or(f.Objects, &kube.Snapshot{})
	for i := range objects.Nodes {
		node, vm := nodeOf(&objects.Nodes[i]), f.VMOf[objects.Nodes[i].Name]
		if vm != nil {
			node.VM, node.Power = vm.Path, cmp.Or(power[vm], fencing.Unknown)
		}
		if member, planned := withoutNode[vm]; planned {
			node.Pool = member.Pool.Name
			delete(withoutNode, vm)
		} else if f.Plan != nil {
			unplanned = append(unplanned, node.Name)
		}
		nodes = append(nodes, node)
	}

	var joined *bool
	if f.NoCluster || f.Objects != nil && f.Objects.Unread(kube.Nodes) == nil {
		joined = new(false)
	}
	for vm, member := range withoutNode {
		nodes = append(nodes, Node{
			Name: cmp.Or(member.Name, vm.Name), Role: roleOf(member.IsControlPlane()), Pool: member.Pool.Name, Joined: joined, Ready: joined,
			IPs: texts(member.IPs), VM: vm.Path, Power: cmp.Or(power[vm], fencing.Unknown),
		})
	}
	slices.SortFunc(nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Name, b.Name), cmp.Compare(a.VM, b.VM))
	})
	return nodes, unplanned
}

func nodeOf(object *corev1.Node) Node {
	return Node{
		Name: object.Name, Role: roleOf(kube.IsControlPlane(object)), Pool: object.Labels[templates.PoolLabel],
		Joined: new(true), Ready: new(kube.Ready(object)), Cordoned: object.Spec.Unschedulable,
		Version: object.Status.NodeInfo.KubeletVersion, IPs: texts(kube.InternalIPs(object)), Power: fencing.Unknown,
	}
}

func roleOf(controlPlane bool) bootstrap.Role {
	if controlPlane {
		return bootstrap.RoleControlPlane
	}
	return bootstrap.RoleWorker
}

func texts(ips []netip.Addr) []string {
	return append([]string{}, lists.Map(ips, netip.Addr.String)...)
}

func etcdOf(members []etcd.Member) *Etcd {
	voters := lists.Filter(members, func(m etcd.Member) bool { return !m.IsLearner })
	if len(voters) == 0 {
		return nil
	}
	healthy := lists.Filter(voters, func(m etcd.Member) bool { return m.Healthy })
	return &Etcd{Members: len(voters), Healthy: len(healthy), Quorum: len(voters)/2 + 1}
}

// addonsOf lists the workloads of kube-system, those that `apply` has made, and the vSphere addons wherever they came from.
func addonsOf(objects *kube.Snapshot) []Addon {
	addons := []Addon{}
	if objects == nil {
		return addons
	}
	namespaces := []string{metav1.NamespaceSystem, kube.Namespace}
	for _, vsphere := range []*kube.Addon{objects.Provider(), objects.CSIController()} {
		if vsphere != nil {
			namespaces = append(namespaces, vsphere.Namespace)
		}
	}
	for _, w := range objects.Workloads() {
		ours := w.Labels["app.kubernetes.io/managed-by"] == "kubeadm-vsphere"
		if (w.Kind == kube.DaemonSets || w.Kind == kube.Deployments) && w.HasStatus && (ours || slices.Contains(namespaces, w.Namespace)) {
			addons = append(addons, Addon{Name: w.Namespace + "/" + w.Name, Ready: w.Ready, Desired: w.Desired})
		}
	}
	slices.SortFunc(addons, func(a, b Addon) int { return cmp.Compare(a.Name, b.Name) })
	return addons
}
