package remove

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/recovery"
)

const ownUUID, otherUUID = "42010002-0405-0607-0809-0a0b0c0d0e0f", "42010004-0405-0607-0809-0a0b0c0d0e0f"

const (
	controlPlane = `{node-role.kubernetes.io/control-plane: ""}`
	record       = "{kind: ConfigMap, metadata: {name: vsphere-nodes, namespace: kubeadm-vsphere}, data: {w-1: 'vsphere://" + ownUUID + "'}}"
)

// node describes a Node. All have the same address.
func node(name, uuid, labels, ready string) string {
	return fmt.Sprintf(`{kind: Node, metadata: {name: %s, labels: %s}, spec: {providerID: "vsphere://%s"}, status: {
  nodeInfo: {systemUUID: %[3]s}, conditions: [{type: Ready, status: %q}], addresses: [{type: InternalIP, address: 192.0.2.12}]}}`,
		name, labels, uuid, ready)
}

// standInVCenter shows the VM of w-1 in that state, or none.
type standInVCenter bootstrap.Power

func (power standInVCenter) Find(context.Context, ...string) (*bootstrap.Topology, error) {
	inventory := bootstrap.Inventory{Hosts: []bootstrap.Host{{Name: "esx-1", Path: "/esx-1", Connection: bootstrap.Connected}}}
	if power != "" {
		inventory.Others = []bootstrap.VM{{UUID: ownUUID, Host: "/esx-1", Power: bootstrap.Power(power), Connection: bootstrap.Connected}}
	}
	return &bootstrap.Topology{VCenters: []bootstrap.Inventory{inventory}}, nil
}

func onDump(t *testing.T, power bootstrap.Power, objects ...string) *Removal {
	t.Helper()
	dump, err := kube.ParseDump("objects.yaml", []byte(strings.Join(objects, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	return &Removal{Target: fencing.Target{Name: "w-1", Dump: dump, Finder: standInVCenter(power), Gate: &change.Gate{DryRun: true}}}
}

func refusedWith(t *testing.T, err error, text string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("want a refusal that says %q, got %v", text, err)
	}
}

func TestTheLastControlPlaneStaysEvenWithoutItsLabel(t *testing.T) {
	unlabelled := node("w-1", ownUUID, "{}", "Unknown")
	if err := onDump(t, bootstrap.PoweredOff, unlabelled).Inspect(t.Context()); err != nil {
		t.Fatalf("a worker: %v", err)
	}
	const etcd = "{kind: Pod, metadata: {name: etcd-w-1, namespace: kube-system}, spec: {nodeName: w-1, containers: [{name: etcd}]}}"
	refusedWith(t, onDump(t, bootstrap.PoweredOff, unlabelled, etcd).Inspect(t.Context()), "no other control plane")
}

func TestAVMThatHasJoinedUnderAnotherNameIsLeftAlone(t *testing.T) {
	edge := node("edge", ownUUID, controlPlane, "True")
	refusedWith(t, onDump(t, bootstrap.PoweredOn, record, edge).Inspect(t.Context()), "is also Node edge")

	r := recovery.Recovery{Target: onDump(t, "", record, edge).Target}
	r.Override.VMDeleted = true
	refusedWith(t, r.Prove(t.Context()), "runs the kubelet of Node edge")
}

func TestTheMemberThatHasADeadNodesAddressStays(t *testing.T) {
	r := onDump(t, bootstrap.PoweredOff, node("w-1", ownUUID, controlPlane, "Unknown"), node("cp-4", otherUUID, controlPlane, "True"))
	if err := r.Inspect(t.Context()); err != nil {
		t.Fatal(err)
	}
	if r.isMember(etcd.Member{Name: "cp-4", PeerURLs: []string{"https://192.0.2.12:2380"}}) || !r.isMember(etcd.Member{Name: "w-1"}) {
		t.Error("the member of cp-4 is taken for that of w-1, or its own is not")
	}
}

func TestADumpWithAnExternalEtcdHasNoMemberToRemove(t *testing.T) {
	const external = "{kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system}, " +
		"data: {ClusterConfiguration: 'etcd: {external: {}}'}}"
	r := onDump(t, bootstrap.PoweredOff, external,
		node("w-1", ownUUID, controlPlane, "Unknown"), node("cp-4", otherUUID, controlPlane, "True"))
	if err := r.Inspect(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := r.RemoveMember(t.Context()); err != nil || r.Gate.Pending() {
		t.Errorf("got %v, and pending is %t", err, r.Gate.Pending())
	}
}
