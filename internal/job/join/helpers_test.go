package join

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

const token = "abcdef.0123456789abcdef"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// freshVM returns a planned node that is about to run an action, with a token.
func freshVM(t *testing.T, name string, action Action) (*NodeSetup, *hosttest.Machine) {
	t.Helper()
	plan := nodetest.DualStack(t)
	h, machine, files := nodetest.FreshVM(t, plan, name)
	self, _ := plan.Node(name)
	return &NodeSetup{
		Local:  &node.Local{Host: h, Cluster: plan.Cluster, Node: self, Files: files},
		Action: action,
		Info:   jointoken.Info{Endpoint: "127.0.0.1:0", Token: token, CACertHashes: []string{"sha256:" + strings.Repeat("f", 64)}},
	}, machine
}

// nextRun is the node as a new run of a command finds it.
func nextRun(t *testing.T, n *NodeSetup, action Action) *NodeSetup {
	t.Helper()
	n.Action = action
	must(t, n.ReadState())
	return n
}
