// Package nodetest has planned nodes on stand-in hosts, for the tests of packages node and join.
package nodetest

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

// Where a VM tells its UUIDs, and those of the planned VMs.
const (
	SerialFile, UUIDFile = "/sys/class/dmi/id/product_serial", "/sys/class/dmi/id/product_uuid"
	// SerialOf lacks the last byte: 01 for cp-1 and 02 for w-1.
	SerialOf = "VMware-42 01 02 03 04 05 06 07-08 09 0a 0b 0c 0d 0e "
	WorkerID = "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// DualStack plans cp-1 at 192.0.2.11 and 2001:db8::11, and w-1 at 192.0.2.21 and 2001:db8::21.
func DualStack(t *testing.T, edits ...func(*bootstrap.Cluster)) *bootstrap.Plan {
	t.Helper()
	example := "examples/dual-stack/"
	for range 3 { // the deepest package that uses it is internal/job/join
		if _, err := os.Stat(example); err != nil {
			example = "../" + example
		}
	}
	cluster, err := bootstrap.Load(example + "cluster.yaml")
	must(t, err)
	topology, err := bootstrap.LoadTopology(example+"topology.yaml", cluster)
	must(t, err)
	for _, edit := range edits {
		edit(cluster)
	}
	plan, findings := bootstrap.NewPlan(cluster, topology)
	must(t, findings.Err())
	return plan
}

// NIC is an interface that is up.
func NIC(name, mac string, addresses ...string) host.Interface {
	made := host.Interface{Name: name, MAC: mac, Up: true}
	for _, address := range addresses {
		made.Addresses = append(made.Addresses, netip.MustParsePrefix(address))
	}
	return made
}

// Printing is a stand-in for a program that always prints the same.
func Printing(text string) func([]string) (string, error) {
	return func([]string) (string, error) { return text, nil }
}

// FreshVM returns a stand-in host that is fit for kubeadm to make it the planned node, and that node's files.
func FreshVM(t *testing.T, plan *bootstrap.Plan, name string) (*host.Host, *hosttest.Machine, map[string][]byte) {
	t.Helper()
	h, machine := hosttest.New(t, map[string]string{
		"/proc/700/comm": "vmtoolsd\n", "/var/run/containerd/containerd.sock": "",
		"/usr/lib/systemd/system/kubelet.service": "[Service]\nEnvironmentFile=-" + host.KubeletFlagsEnv +
			"\nEnvironmentFile=-/etc/default/kubelet\nExecStart=/usr/bin/kubelet $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\n",
	})
	self, _ := plan.Node(name)
	machine.Programs["kubeadm"], machine.Programs["kubelet"] = Printing("v1.34.3"), Printing("Kubernetes v1.34.3")
	machine.Programs["systemctl"] = Printing("")
	machine.NICs = []host.Interface{NIC("eth0", "a", self.IPs[0].String()+"/24"), NIC("eth1", "b", self.IPs[1].String()+"/64")}
	machine.Names["api.dual.example.com"], machine.Names["vc.example.com"] = []string{"192.0.2.11"}, []string{"192.0.2.5"}
	built, err := bundle.Build(plan)
	must(t, err)
	files, err := built.Node(name)
	must(t, err)
	return h, machine, files
}

// Outcome words an error for a table: the check that refused, or "wrong input".
func Outcome(err error) string {
	refusal, refused := errors.AsType[*bootstrap.Refusal](err)
	switch {
	case err == nil:
		return ""
	case refused:
		return Describe(refusal.Findings)
	case diag.IsInput(err):
		return "wrong input: " + strings.ReplaceAll(err.Error(), "\n", "")
	}
	return "failed: " + err.Error()
}

// Describe gives a line for each finding.
func Describe(findings bootstrap.Findings) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s %s %s: %s; %s", f.Severity, f.Check, f.Subject, f.Message, f.Fix))
	}
	return strings.Join(lines, "\n")
}

// Expect wants one line that holds the parts of want, which are separated by "…"; or nothing, if want is empty.
func Expect(t *testing.T, when, got, want string) {
	t.Helper()
	fits := (got == "") == (want == "") && !strings.Contains(got, "\n")
	for part := range strings.SplitSeq(want, "…") {
		fits = fits && strings.Contains(got, part)
	}
	if !fits {
		t.Errorf("%s:\ngot  %s\nwant %s", when, got, want)
	}
}

// Cluster is a stand-in for an API server that holds those objects.
func Cluster(objects ...runtime.Object) *kube.Client {
	return &kube.Client{Interface: fake.NewClientset(objects...)}
}

// WorkerNode is w-1 as planned, until edited.
func WorkerNode(edit func(*corev1.Node)) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w-1"}, Spec: corev1.NodeSpec{ProviderID: WorkerID}, Status: corev1.NodeStatus{
		Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: "192.0.2.21"}, {Type: corev1.NodeInternalIP, Address: "2001:db8::21"},
		},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	edit(node)
	return node
}
