package etcd

import (
	"errors"
	"fmt"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestEtcdIsNotRestartedAtTheCostOfItsQuorum(t *testing.T) {
	node := bootstrap.Node{Name: "cp-0"}
	// Each letter is a member, this node's first: healthy or unhealthy.
	for health, refused := range map[string]bool{
		"h": false, "hh": false, "hhh": false, "hhu": true, "uhu": false, "hhhhu": false, "hhhuu": true,
	} {
		var members []Member
		for i, letter := range health {
			members = append(members, Member{Name: fmt.Sprint("cp-", i), Healthy: letter == 'h'})
		}
		if got := CheckRestart(node, members, nil); (got.Err() != nil) != refused {
			t.Errorf("%s: got %v", health, got)
		}
	}
	if CheckRestart(node, nil, errors.New("no pod")).Err() == nil {
		t.Error("members that cannot be asked pass")
	}
}
