package converge

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// ChangesFlags reports whether the node's kubelet gets other flags.
func (n Node) ChangesFlags() bool { return len(n.Report.KubeletFlags) > 0 }

// KubeletFlagChanges lists the nodes whose kubelet gets other flags, also where its upgrade brings them.
func (w *Work) KubeletFlagChanges() []Change {
	return lists.Map(lists.Filter(w.Nodes, Node.ChangesFlags), func(n Node) Change {
		diff := lists.Map(n.Report.KubeletFlags, func(c reconfig.FlagChange) string { return "kubelet: " + c.String() })
		return Change{AreaNode, Update, n.Name, lines(diff)}
	})
}

// KubeletFlagWork lists the nodes whose flags, or whose record of them, no upgrade or join brings up to date.
func (w *Work) KubeletFlagWork() []Node {
	return lists.Filter(w.Nodes, func(n Node) bool {
		pending := n.ChangesFlags() || n.Report.UnrecordedFlags
		return pending && !slices.ContainsFunc(w.Upgrades, n.Is) && !slices.ContainsFunc(w.Joins, n.Is)
	})
}
