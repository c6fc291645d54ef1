package doctor

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// machine is a VM and where it was found.
type machine struct {
	*bootstrap.VM
	inventory *bootstrap.Inventory
	inFolders bool
}

// node is a Node and its VMs.
type node struct {
	*corev1.Node
	// vm runs the kubelet and bound is the one that the provider ID names. Each is nil if vCenter shows none.
	vm, bound *machine
	// explained means that a finding already names the cause of its trouble.
	explained bool
	// networkDown means that a finding names its network addon.
	networkDown bool
}

func (n *node) waiting() bool { return kube.HasTaint(n.Node, wellknown.TaintUninitialized) }

// reportCause adds the one finding that explains a node's trouble. Later checks pass that node over.
func (d *diagnosis) reportCause(n *node, finding bootstrap.Finding) {
	n.explained = true
	d.add(finding)
}

// unexplained lists the nodes for which no cause has been found yet.
func (d *diagnosis) unexplained() []*node {
	return slices.DeleteFunc(slices.Clone(d.nodes), func(n *node) bool { return n.explained })
}

func (d *diagnosis) machines() []*machine {
	var all []*machine
	for i := range d.topology.VCenters {
		inventory := &d.topology.VCenters[i]
		for j := range inventory.VMs {
			all = append(all, &machine{&inventory.VMs[j], inventory, true})
		}
		for j := range inventory.Others {
			all = append(all, &machine{&inventory.Others[j], inventory, false})
		}
	}
	return slices.DeleteFunc(all, func(m *machine) bool { return m.Template || m.Placeholder || m.UUID == "" })
}

// matchNodesToVMs finds each Node's VMs. Of VMs that share a UUID it takes the one that runs; uuid-duplicate reports the others.
func (d *diagnosis) matchNodesToVMs() {
	byUUID := map[string]*machine{}
	d.byHostname = map[string]*machine{}
	for _, m := range d.machines() {
		d.byHostname[m.Hostname] = m
		if first := byUUID[m.UUID]; first == nil || first.Power != bootstrap.PoweredOn && m.Power == bootstrap.PoweredOn {
			byUUID[m.UUID] = m
		}
	}
	find := func(uuid string) *machine {
		return cmp.Or(lists.Map(identity.Spellings(uuid), func(key string) *machine { return byUUID[key] })...)
	}
	for i := range d.objects.Nodes {
		n := &node{Node: &d.objects.Nodes[i]}
		n.vm, n.bound = find(identity.KubeletUUID(n.Node)), find(identity.BoundUUID(n.Node))
		if !identity.Misbound(n.Node) && n.bound != nil {
			n.vm = n.bound
		}
		d.nodes = append(d.nodes, n)
	}
	if d.declared != nil && !d.partial {
		d.planned, d.planFindings = bootstrap.NewPlan(d.declared, d.topology)
	}
}

// recordedIDs returns the entries of vsphere-nodes, or none if it cannot be read.
func (d *diagnosis) recordedIDs() kube.NodeIDs {
	ids, _ := d.objects.NodeIDs()
	return ids
}
