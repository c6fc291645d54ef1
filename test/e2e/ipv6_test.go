//go:build e2efull

package e2e

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// From 1.33 on a control plane joins etcd before its kubelet has a certificate, so this also resumes the other order.
func TestAnIPv6OnlyClusterTakesAWorkerAndAControlPlane(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	boot := func(name string) *lab.Node { return bootWithIPv6(t, l, lab.NodeSpec{Name: name, NoCNI: true}) }
	cp1, cp2, w1 := boot("cp-1"), boot("cp-2"), boot("w-1")
	l.Workstation.Run(t, "ip", "address", "add", "2001:db8::1/64", "dev", "br1", "nodad")
	cp1.WriteFile(t, "cluster.yaml", l.ClusterYAML(t, "1.34.3", `
controlPlane: {endpoint: "`+ipv6Of(cp1)+`"}
network: {nodeSubnets: ["2001:db8::/64"], podSubnets: ["fd00:10:244::/56"], serviceSubnets: ["fd00:10:96::/112"]}`))

	runOnNode(t, cp1.WithEnv(lab.Credentials()...), 0, "init")
	l.Connect(t, cp1)
	w1.Sh(t, newTicket(t, cp1.Machine).Command)

	ticket := newTicket(t, cp1.Machine, "--control-plane")
	killAt(t, cp2.Machine, "[etcd] Announced new etcd member", ticket.args("join")...)
	runOnNode(t, cp2.Machine, 0, ticket.args("join")...)

	for _, node := range l.Nodes() {
		expectOwnIdentity(t, l, node, ipv6Of(node))
	}
}
