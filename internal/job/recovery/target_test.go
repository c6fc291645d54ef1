package recovery

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// fixedFinder stands in for vCenter.
type fixedFinder struct{ *bootstrap.Topology }

func (f fixedFinder) Find(context.Context, ...string) (*bootstrap.Topology, error) {
	return f.Topology, nil
}

func TestTheLastControlPlaneStaysEvenWithoutItsLabel(t *testing.T) {
	s := newScene(t)
	s.release()
	removal := &Removal{Target: s.target()}
	if err := removal.Inspect(t.Context()); err != nil {
		t.Fatalf("a worker: %v", err)
	}
	s.Cluster.Pods = []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "etcd-w-1"},
		Spec:       corev1.PodSpec{NodeName: s.Name, Containers: []corev1.Container{{Name: "etcd"}}},
	}}
	if err := removal.Inspect(t.Context()); !strings.Contains(fmt.Sprint(err), "no other control plane") {
		t.Errorf("with an etcd pod: got %v, want a refusal", err)
	}
}

func (s *scene) target() Target {
	return Target{Name: s.Name, Dump: s.Cluster, Finder: fixedFinder{s.Topology}, Gate: &change.Gate{DryRun: true}}
}

// forget deletes the Node, and leaves its entry in vsphere-nodes.
func (s *scene) forget() {
	s.deleteNode()
	s.Cluster.ConfigMaps = []corev1.ConfigMap{{
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.Namespace, Name: kube.NodeIDsName}, Data: map[string]string{s.Name: s.Recorded},
	}}
}

func (s *scene) addReadyNode(name, uuid string) *corev1.Node {
	s.Cluster.Nodes = append(s.Cluster.Nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{kube.LabelControlPlane: ""}}, Status: corev1.NodeStatus{
		NodeInfo: corev1.NodeSystemInfo{SystemUUID: uuid}, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}})
	return s.Cluster.Node(name)
}

func refusedWith(t *testing.T, err error, text string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("want a refusal that says %q, got %v", text, err)
	}
}

func TestAVMThatHasJoinedUnderAnotherNameIsLeftAlone(t *testing.T) {
	s := newScene(t)
	s.release()
	s.forget()
	s.powerOn()
	s.addReadyNode("edge", ownUUID)
	refusedWith(t, (&Removal{Target: s.target()}).Inspect(t.Context()), "is also Node edge")

	s.deleteVM()
	refusedWith(t, (&Recovery{Target: s.target(), Vouch: Vouch{VMDeleted: true}}).Prove(t.Context()), "runs the kubelet of Node edge")
}

func TestALeaseThatMovesIsNotStaleWhateverTheClocksSay(t *testing.T) {
	s := newScene(t)
	s.forget()
	s.deleteVM()
	r := &Recovery{Target: s.target(), Vouch: Vouch{VMDeleted: true}}
	if err := r.Prove(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.lease().Spec.RenewTime.Time = s.lease().Spec.RenewTime.Add(10 * time.Second)
	refusedWith(t, r.DeletePods(t.Context()), "since this command last looked")
}

func TestTheMemberThatHasADeadNodesAddressStays(t *testing.T) {
	s := newScene(t)
	s.release()
	address := []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.12"}}
	s.node().Labels, s.node().Status.Addresses = map[string]string{kube.LabelControlPlane: ""}, address
	s.addReadyNode("cp-4", otherUUID).Status.Addresses = address
	r := &Removal{Target: s.target()}
	if err := r.Inspect(t.Context()); err != nil {
		t.Fatal(err)
	}
	if r.isMember(member{Name: "cp-4", PeerURLs: []string{"https://192.0.2.12:2380"}}) || !r.isMember(member{Name: "w-1"}) {
		t.Error("the member of cp-4 is taken for that of w-1, or its own is not")
	}
}
