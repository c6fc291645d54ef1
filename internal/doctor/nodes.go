package doctor

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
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
	// explained means that a finding already names what ails it.
	explained bool
}

func (n *node) waiting() bool { return kube.HasTaint(n.Node, kube.TaintUninitialized) }

// blame raises the one cause of a node's trouble.
func (e *exam) blame(n *node, check checks.Check, fix, format string, args ...any) {
	n.explained = true
	e.raise(check, n.Name, fix, format, args...)
}

// unexplained lists the nodes for which no cause has been found yet.
func (e *exam) unexplained() []*node {
	return slices.DeleteFunc(slices.Clone(e.nodes), func(n *node) bool { return n.explained })
}

func (e *exam) machines() []*machine {
	var all []*machine
	for i := range e.topology.VCenters {
		inventory := &e.topology.VCenters[i]
		for j := range inventory.VMs {
			all = append(all, &machine{&inventory.VMs[j], inventory, true})
		}
		for j := range inventory.Others {
			all = append(all, &machine{&inventory.Others[j], inventory, false})
		}
	}
	return slices.DeleteFunc(all, func(m *machine) bool { return m.Template || m.Placeholder || m.UUID == "" })
}

// join finds each Node's VMs. Of VMs that share a UUID it takes the one that runs; uuid-duplicate reports the others.
func (e *exam) join() {
	byUUID := map[string]*machine{}
	for _, m := range e.machines() {
		if first := byUUID[m.UUID]; first == nil || first.Power != bootstrap.PoweredOn && m.Power == bootstrap.PoweredOn {
			byUUID[m.UUID] = m
		}
	}
	find := func(uuid string) *machine {
		return cmp.Or(byUUID[strings.ToLower(uuid)], byUUID[bootstrap.SwapUUID(uuid)])
	}
	for i := range e.objects.Nodes {
		n := &node{Node: &e.objects.Nodes[i]}
		uuid, _ := bootstrap.ParseProviderID(n.Spec.ProviderID)
		n.vm, n.bound = find(n.Status.NodeInfo.SystemUUID), find(uuid)
		if !n.misbound() && n.bound != nil {
			n.vm = n.bound
		}
		e.nodes = append(e.nodes, n)
	}
	if e.declared != nil && !e.partial {
		e.planned, e.unplanned = bootstrap.NewPlan(e.declared, e.topology)
	}
}

// misbound reports whether the provider ID and the kubelet name different VMs.
func (n *node) misbound() bool {
	uuid, ok := bootstrap.ParseProviderID(n.Spec.ProviderID)
	own := n.Status.NodeInfo.SystemUUID
	return ok && bootstrap.SwapUUID(own) != "" && !bootstrap.SameUUID(uuid, own)
}

// recorded returns the entries of vsphere-nodes, or none if it cannot be read.
func (e *exam) recorded() kube.NodeIDs {
	ids, _ := e.objects.NodeIDs()
	return ids
}
