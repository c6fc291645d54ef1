package bootstrap

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Plan says who each node is.
type Plan struct {
	Cluster  *Cluster
	Topology *Topology
	// Nodes holds the VMs that have a name and addresses: control planes first, then by name.
	Nodes []Node
	// LeftOut holds the VMs of a pool that lack one of them. A finding says why.
	LeftOut []Node
	// Rules makes the cloud provider choose each node's IPs.
	Rules AddressRules
}

// Node is a VM in its role as a Kubernetes node.
type Node struct {
	// Name is a valid Node name, and so also safe as a file name.
	Name       string
	ProviderID string
	// IPs holds one node IP for each IP family, the primary first.
	IPs []netip.Addr
	// Zone is what the cloud provider will find.
	Zone      Zone
	Pool      *Pool
	VM        *VM
	Inventory *Inventory
}

// IsControlPlane reports whether the node runs the control plane.
func (n Node) IsControlPlane() bool { return n.Pool.Role == RoleControlPlane }

// NodeIP is the value of the kubelet's --node-ip.
func (n Node) NodeIP() string { return lists.Join(n.IPs, ",") }

// Node returns the planned node of that name.
func (p *Plan) Node(name string) (Node, bool) {
	if i := slices.IndexFunc(p.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return p.Nodes[i], true
	}
	return Node{}, false
}

// ControlPlanes returns the planned nodes that run the control plane.
func (p *Plan) ControlPlanes() []Node { return lists.Filter(p.Nodes, Node.IsControlPlane) }

// NewPlan decides each node's name, role, addresses and provider ID. The findings
// say which VMs it left out and why; they do not judge the plan that remains.
func NewPlan(cluster *Cluster, topology *Topology) (*Plan, Findings) {
	plan := &Plan{Cluster: cluster, Topology: topology}
	c := newPlanner(cluster)
	members, findings := c.members(topology)
	for i := range members {
		findings = append(findings, c.identify(&members[i])...)
	}
	findings = append(c.blameNodeNetwork(members, findings), clearDuplicateNames(members)...)

	slices.SortStableFunc(members, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Pool.Role, b.Pool.Role), cmp.Compare(a.Name, b.Name))
	})
	for _, node := range members {
		if node.Name == "" || len(node.IPs) == 0 {
			plan.LeftOut = append(plan.LeftOut, node)
		} else {
			plan.Nodes = append(plan.Nodes, node)
		}
	}
	// A VM that is left out for lack of a name may be a Node already, which needs its addresses in the rules.
	plan.Rules = c.addressRules(members)
	return plan, findings
}
