package remove

import (
	"errors"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
)

var errNoEtcdPod = diag.WithFix(errors.New("no etcd pod is ready on another control plane"), "join or repair another control plane first")

// checkQuorumWithout says why etcd could not do without a member.
func checkQuorumWithout(members []etcd.Member, leaving etcd.Member) error {
	var healthy int
	var unhealthy []string
	for _, m := range members {
		switch {
		case m.ID == leaving.ID || m.IsLearner:
		case m.Healthy:
			healthy++
		default:
			unhealthy = append(unhealthy, m.Name)
		}
	}
	switch remaining := healthy + len(unhealthy); {
	case remaining == 0:
		return diag.WithFix(errors.New("it runs etcd's only voting member"), "join another control plane first")
	case healthy <= remaining/2:
		return diag.WithFix(
			fmt.Errorf("without it, %d of etcd's %d members would be healthy, and a quorum takes %d", healthy, remaining, remaining/2+1),
			"repair or remove "+term.List(unhealthy)+" first")
	}
	return nil
}
