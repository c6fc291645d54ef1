package converge

import (
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// checkWatchersAlike warns where `up` puts its watchers beside an operator's own. Any of them may be the one that acts.
func (w *Work) checkWatchersAlike() bootstrap.Findings {
	var own, others []string
	for _, node := range lists.Filter(w.Nodes, Node.IsControlPlane) {
		if node.Report.OwnWatcher {
			own = append(own, node.Name)
		} else {
			others = append(others, node.Name)
		}
	}
	if !w.watched || len(own) == 0 || len(others) == 0 {
		return nil
	}
	return bootstrap.Findings{checks.Drift.Finding("recoverWatch",
		"the watcher has its own account and settings on "+term.List(own)+", and not on "+term.List(others)+
			". There `up` runs one with the addons' account and a grace of 5 seconds, and any of them may be the one that acts",
		"give every control plane the folder /etc/kubeadm-vsphere/recover, or delete it on all")}
}
