package node

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freshVM(t *testing.T, plan *bootstrap.Plan, name string) *Local {
	t.Helper()
	h, _, files := nodetest.FreshVM(t, plan, name)
	self, _ := plan.Node(name)
	return &Local{Host: h, Cluster: plan.Cluster, Node: self, Files: files}
}
