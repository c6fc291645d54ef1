package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// finishPools makes a pool of the Nodes that share role and taints. Without Nodes, each role gets one to fill in.
func (m *Import) finishPools() {
	for _, name := range []bootstrap.Role{bootstrap.RoleControlPlane, bootstrap.RoleWorker} {
		groups := m.groupNodes(name)
		if len(groups) == 0 && (len(m.liveNodes) == 0 || m.roles[name] != nil) {
			groups = [][]liveNode{nil}
		}
		var names []string
		for i, group := range groups {
			pool := m.poolOf(name, group)
			if pool.Name == "" {
				pool.Name = map[bootstrap.Role]string{bootstrap.RoleControlPlane: "control-plane", bootstrap.RoleWorker: "workers"}[name]
			}
			if m.cluster.Pool(pool.Name) != nil {
				pool.Name = fmt.Sprintf("%s-%d", pool.Name, i+1)
			}
			earlierPool := m.cluster.PoolFinder()
			for _, node := range group {
				if earlier := earlierPool(node.vmName()); earlier != nil {
					m.valueNeeded(fmt.Sprintf("pools[%d].vms", len(m.cluster.Pools)),
						"cannot take the VM of Node "+node.Name+": the pool "+earlier.Name+" has a VM of the same name, and comes first",
						"rename one of the two VMs, and import again")
				}
			}
			names, m.cluster.Pools = append(names, pool.Name), append(m.cluster.Pools, pool)
		}
		m.addRolePatches(name, names)
	}
	m.reportUntainted()
}

// reportUntainted names the control planes that run any pod, unless a kubeadm file has said so too.
func (m *Import) reportUntainted() {
	var untainted []string
	for _, node := range m.liveNodes {
		if kube.IsControlPlane(node.Node) && !slices.ContainsFunc(node.Spec.Taints, isRoleTaint) {
			untainted = append(untainted, node.Name)
		}
	}
	if _, carried := m.role(bootstrap.RoleControlPlane).rest["JoinConfiguration"]["nodeRegistration.taints"]; len(untainted) > 0 && !carried {
		m.report(checks.NotImported.Finding("the control plane's taint",
			"is missing on "+term.List(untainted)+", and stays so; a new control plane gets it",
			"to let any pod run on new ones too, patch nodeRegistration.taints: [] into the pool's JoinConfiguration"))
	}
}

func (m *Import) groupNodes(role bootstrap.Role) [][]liveNode {
	var groups [][]liveNode
	places := map[string]int{}
	for _, node := range m.liveNodes {
		if kube.IsControlPlane(node.Node) != (role == bootstrap.RoleControlPlane) {
			continue
		}
		key := fmt.Sprint(node.Labels[templates.PoolLabel], taintsOf(node))
		if _, seen := places[key]; !seen {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], node)
	}
	return groups
}

// transientTaints come and go with a reboot, an upgrade or a scale-down. In a pool they would stay for good.
var transientTaints = []string{
	"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler", "node.cilium.io/agent-not-ready",
	"node.cluster.x-k8s.io/uninitialized", "node.cluster.x-k8s.io/outdated-revision", "weave.works/kured-node-reboot",
}

func taintsOf(node liveNode) []bootstrap.Taint {
	lasting := slices.DeleteFunc(ownTaints(node.Spec.Taints), func(taint bootstrap.Taint) bool {
		return slices.Contains(transientTaints, taint.Key)
	})
	return slices.SortedFunc(slices.Values(lasting), func(a, b bootstrap.Taint) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect))
	})
}

// poolOf prefers what the Nodes have now to what kubeadm's files gave them once.
func (m *Import) poolOf(name bootstrap.Role, nodes []liveNode) bootstrap.Pool {
	role := m.role(name)
	pool := bootstrap.Pool{Role: name, VMs: []string{}, Labels: role.labels, Taints: role.taints, Kubelet: m.kubeletJSON(role.kubelet)}
	if len(nodes) == 0 {
		return pool
	}
	pool.Name, pool.Taints, pool.Labels = nodes[0].Labels[templates.PoolLabel], taintsOf(nodes[0]), ownLabels(nodes[0])
	var differing []string
	for _, node := range nodes {
		pool.VMs = lists.Union(pool.VMs, input.LiteralGlob(node.vmName()))
		maps.DeleteFunc(pool.Labels, func(key, value string) bool { other, has := node.Labels[key]; return !has || other != value })
	}
	for _, node := range nodes {
		for key := range ownLabels(node) {
			if _, shared := pool.Labels[key]; !shared {
				differing = lists.Union(differing, key)
			}
		}
	}
	slices.Sort(differing)
	if len(differing) > 0 {
		m.report(checks.NotImported.Finding("Node labels",
			"differ among nodes of one pool, and stay on the Nodes as they are: "+term.List(differing),
			"to give them to new nodes too, split the pool"))
	}
	return pool
}

var (
	managedLabels = []string{
		kube.LabelControlPlane, wellknown.MasterRole, templates.PoolLabel, corev1.LabelInstanceTypeStable, corev1.LabelNodeExcludeBalancers,
	}
	managedLabelDomains = []string{
		"kubernetes.io", "beta.kubernetes.io", "topology.kubernetes.io", "failure-domain.beta.kubernetes.io",
		"topology.csi.vmware.com", "feature.node.kubernetes.io",
	}
)

// ownLabels leaves out those that the kubelet, kubeadm and the addons set.
func ownLabels(node liveNode) map[string]string {
	labels := maps.Clone(node.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return slices.Contains(managedLabels, key) || slices.Contains(managedLabelDomains, domain)
	})
	return labels
}
