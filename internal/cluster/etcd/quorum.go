package etcd

import (
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// CheckRestart refuses a restart of a node's member that would cost the quorum. It takes what [Etcdctl.Health] returns.
// It lets etcd with one or two members pause, since it cannot restart otherwise.
func CheckRestart(node bootstrap.Node, members []Member, unread error) bootstrap.Findings {
	const fix = "mend etcd first; `kubeadm-vsphere status` shows its members"
	if unread != nil {
		return bootstrap.Findings{checks.EtcdQuorum.Finding(node.Name,
			"the change restarts its etcd, whose members cannot be asked: "+unread.Error(), fix)}
	}
	voters := lists.Filter(members, func(m Member) bool { return !m.IsLearner })
	var unwell []string
	for _, member := range voters {
		switch own := member.BelongsTo(node.Name, node.IPs); {
		case own && !member.Healthy:
			return nil // nothing rests on it
		case !own && !member.Healthy:
			unwell = append(unwell, member.Name)
		}
	}
	if left := len(voters) - 1 - len(unwell); len(unwell) == 0 || left > len(voters)/2 {
		return nil
	}
	return bootstrap.Findings{checks.EtcdQuorum.Finding(node.Name,
		"the change restarts its etcd, and that would cost the quorum while these members are unhealthy: "+term.List(unwell), fix)}
}
