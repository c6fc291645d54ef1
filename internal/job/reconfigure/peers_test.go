package reconfigure

import (
	"errors"
	"fmt"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

func TestEtcdIsNotRestartedAtTheCostOfItsQuorum(t *testing.T) {
	n := &Node{Local: &node.Local{Node: bootstrap.Node{Name: "cp-0"}}}
	// Each letter is a member, this node's first: healthy or unhealthy.
	for health, refused := range map[string]bool{
		"h": false, "hh": false, "hhh": false, "hhu": true, "uhu": false, "hhhhu": false, "hhhuu": true,
	} {
		var members []etcd.Member
		for i, letter := range health {
			members = append(members, etcd.Member{Name: fmt.Sprint("cp-", i), Healthy: letter == 'h'})
		}
		if got := n.checkQuorum(members, nil); (got.Err() != nil) != refused {
			t.Errorf("%s: got %v", health, got)
		}
	}
	if n.checkQuorum(nil, errors.New("no pod")).Err() == nil {
		t.Error("members that cannot be asked pass")
	}
}
