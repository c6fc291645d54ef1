package report

import (
	"errors"
	"net/netip"
	"os"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// The sample is never written again: the same input must give the same file, or the version rises.
func TestAReportOfFormat1IsStillWritten(t *testing.T) {
	const uuid = "42010001-0405-0607-0809-0a0b0c0d0e0f"
	vm := bootstrap.VM{
		Name: "billing-1", Path: "/oslo/vm/billing/billing-1", UUID: uuid, Hostname: "billing-1.corp.test", Power: bootstrap.PoweredOff,
		NICs: []bootstrap.NIC{{Network: "VM Network", Addresses: []bootstrap.Address{{IP: netip.MustParseAddr("203.0.113.11"), Bits: 24}}}},
	}
	got, err := Marshal(Input{
		Cluster: &bootstrap.Cluster{
			Name: "billing", KubernetesVersion: "v1.34.3", Images: map[string]string{"billing": "billing"},
			VCenters: []bootstrap.VCenter{{Server: "vc.corp.test", CAFile: "corp.pem"}},
		},
		Objects: &kube.Snapshot{Nodes: []corev1.Node{{
			ObjectMeta: metav1.ObjectMeta{Name: "billing-1"},
			Spec:       corev1.NodeSpec{ProviderID: "vsphere://" + uuid},
			Status: corev1.NodeStatus{
				Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "203.0.113.11"}},
				NodeInfo: corev1.NodeSystemInfo{
					SystemUUID: "01000142-0504-0706-0809-0a0b0c0d0e0f", KubeletVersion: "v1.34.3+corp.1", KernelVersion: "6.8.0-corp",
					OSImage: "Ubuntu 24.04.1 LTS (corp)", ContainerRuntimeVersion: "containerd://2.1.4",
				},
			},
		}}},
		Topology: &bootstrap.Topology{VCenters: []bootstrap.Inventory{
			{Server: "vc.corp.test", Version: "8.0.3", APIVersion: "8.0.3.0", Datacenters: []string{"/oslo"}, VMs: []bootstrap.VM{vm}},
		}},
		VMOf:     map[string]*bootstrap.VM{"billing-1": &vm},
		Findings: bootstrap.Findings{checks.VMPoweredOff.Finding("billing-1", "/oslo/vm/billing/billing-1 is off", "power it on")},
		Err:      diag.WithFix(errors.New("vc.corp.test did not answer"), "run this again"),
	})
	if err != nil {
		t.Fatal(err)
	}
	got = regexp.MustCompile(`(?m)^(  (program|platform):).*`).ReplaceAll(got, []byte("$1 any"))
	want, err := os.ReadFile("testdata/report-1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), string(got)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
