package node

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

const (
	serialFile, uuidFile = "/sys/class/dmi/id/product_serial", "/sys/class/dmi/id/product_uuid"
	// serialOf lacks the last byte: 01 for cp-1 and 02 for w-1.
	serialOf = "VMware-42 01 02 03 04 05 06 07-08 09 0a 0b 0c 0d 0e "
	workerID = "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02"
)

var pass = jointoken.Info{Endpoint: "127.0.0.1:0", Token: "abcdef.0123456789abcdef", CACertHashes: []string{"sha256:" + strings.Repeat("f", 64)}}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dualStack plans cp-1 at 192.0.2.11 and 2001:db8::11, and w-1 at 192.0.2.21 and 2001:db8::21.
func dualStack(t *testing.T, edits ...func(*bootstrap.Cluster)) *bootstrap.Plan {
	t.Helper()
	cluster, err := bootstrap.Load("../../examples/dual-stack/cluster.yaml")
	must(t, err)
	topology, err := bootstrap.LoadTopology("../../examples/dual-stack/topology.yaml", cluster)
	must(t, err)
	for _, edit := range edits {
		edit(cluster)
	}
	plan, findings := bootstrap.NewPlan(cluster, topology)
	must(t, findings.Err())
	return plan
}

func nic(name, mac string, addresses ...string) host.Interface {
	made := host.Interface{Name: name, MAC: mac, Up: true}
	for _, address := range addresses {
		made.Addresses = append(made.Addresses, netip.MustParsePrefix(address))
	}
	return made
}

func printing(text string) func([]string) (string, error) {
	return func([]string) (string, error) { return text, nil }
}

// freshVM returns a planned node on a stand-in host that is fit for kubeadm.
func freshVM(t *testing.T, plan *bootstrap.Plan, name string) (*Local, *hosttest.Machine) {
	t.Helper()
	h, machine := hosttest.New(t, map[string]string{
		"/proc/700/comm": "vmtoolsd\n", "/var/run/containerd/containerd.sock": "",
		"/usr/lib/systemd/system/kubelet.service": "[Service]\nEnvironmentFile=-" + host.KubeletFlagsEnv +
			"\nEnvironmentFile=-/etc/default/kubelet\nExecStart=/usr/bin/kubelet $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\n",
	})
	self, _ := plan.Node(name)
	machine.Programs["kubeadm"], machine.Programs["kubelet"], machine.Programs["systemctl"] = printing("v1.34.3"), printing("Kubernetes v1.34.3"), printing("")
	machine.NICs = []host.Interface{nic("eth0", "a", self.IPs[0].String()+"/24"), nic("eth1", "b", self.IPs[1].String()+"/64")}
	machine.Names["api.dual.example.com"], machine.Names["vc.example.com"] = []string{"192.0.2.11"}, []string{"192.0.2.5"}
	built, err := bundle.Build(plan)
	must(t, err)
	files, err := built.Node(name)
	must(t, err)
	return &Local{Host: h, Cluster: plan.Cluster, Node: self, Files: files}, machine
}

// outcome words an error for a table: the check that refused, or "wrong input".
func outcome(err error) string {
	refusal, refused := errors.AsType[*bootstrap.Refusal](err)
	switch {
	case err == nil:
		return ""
	case refused:
		return describeAll(refusal.Findings)
	case diag.IsInput(err):
		return "wrong input: " + strings.ReplaceAll(err.Error(), "\n", "")
	}
	return "failed: " + err.Error()
}

func describeAll(findings bootstrap.Findings) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s %s %s: %s; %s", f.Severity, f.Check, f.Subject, f.Message, f.Fix))
	}
	return strings.Join(lines, "\n")
}

// expect wants one line that holds the parts of want, which are separated by "…"; or nothing, if want is empty.
func expect(t *testing.T, when, got, want string) {
	t.Helper()
	fits := (got == "") == (want == "") && !strings.Contains(got, "\n")
	for part := range strings.SplitSeq(want, "…") {
		fits = fits && strings.Contains(got, part)
	}
	if !fits {
		t.Errorf("%s:\ngot  %s\nwant %s", when, got, want)
	}
}
