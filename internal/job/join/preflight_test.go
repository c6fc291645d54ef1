package join

import (
	"bytes"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func TestEachFaultOfAHostGivesOneFinding(t *testing.T) {
	type machine = hosttest.Machine
	write := func(name, content string) func(*NodeSetup, *machine) {
		return func(l *NodeSetup, _ *machine) { hosttest.Write(t, l.Host, map[string]string{name: content}) }
	}
	for when, test := range map[string]struct {
		spoil func(*NodeSetup, *machine)
		want  string
	}{
		"none": {func(*NodeSetup, *machine) {}, ""},
		"no kubeadm": {
			func(_ *NodeSetup, m *machine) { delete(m.Programs, "kubeadm") }, "error program-missing kubeadm…install kubeadm v1.34.3",
		},
		"an older kubeadm": {
			func(_ *NodeSetup, m *machine) { m.Programs["kubeadm"] = nodetest.Printing("v1.33.4") },
			"error version-skew kubeadm: is v1.33.4",
		},
		"another patch release": {func(_ *NodeSetup, m *machine) { m.Programs["kubeadm"] = nodetest.Printing("v1.34.1") }, ""},
		"a kubelet within skew": {func(_ *NodeSetup, m *machine) { m.Programs["kubelet"] = nodetest.Printing("Kubernetes v1.31.0") }, ""},
		"a kubelet too old": {
			func(_ *NodeSetup, m *machine) { m.Programs["kubelet"] = nodetest.Printing("Kubernetes v1.30.0") },
			"error version-skew kubelet",
		},
		"a newer kubelet": {
			func(_ *NodeSetup, m *machine) { m.Programs["kubelet"] = nodetest.Printing("Kubernetes v1.35.0") },
			"error version-skew kubelet",
		},
		"a new lease": {
			func(_ *NodeSetup, m *machine) { m.NICs[0] = nodetest.NIC("eth0", "a", "192.0.2.57/24") },
			"error address-missing…192.0.2.11…192.0.2.57 (eth0)",
		},
		"a leased address": {
			func(l *NodeSetup, m *machine) { m.NICs[0].Leased = l.IPs[:1] }, "warning control-plane-dhcp cp-1…192.0.2.11 on eth0…static",
		},
		"a leased second family":  {func(l *NodeSetup, m *machine) { m.NICs[1].Leased = l.IPs[1:] }, ""},
		"no IPv6 address":         {func(_ *NodeSetup, m *machine) { m.NICs = m.NICs[:1] }, "error address-missing…2001:db8::11"},
		"the NIC is down":         {func(_ *NodeSetup, m *machine) { m.NICs[0].Up = false }, "error address-missing…eth0, which is down"},
		"no VMware Tools":         {write("/proc/700/comm", "sshd\n"), "error tools-not-running"},
		"no runtime":              {func(l *NodeSetup, _ *machine) { must(t, l.Host.Remove("/var/run")) }, "error runtime-missing"},
		"a runtime with cgroupfs": {write("/etc/containerd/config.toml", "version = 2\n"), "warning cgroup-driver-mismatch…SystemdCgroup"},
		"cgroupfs for both": {func(l *NodeSetup, m *machine) {
			write("/etc/containerd/config.toml", "version = 2\n")(l, m)
			const kind = "kind: KubeletConfiguration\n"
			l.Files["init.yaml"] = bytes.Replace(l.Files["init.yaml"], []byte(kind), []byte(kind+"cgroupDriver: cgroupfs\n"), 1)
		}, ""},
		"cgroupfs for the pool": {func(l *NodeSetup, m *machine) {
			write("/etc/containerd/config.toml", "version = 2\n")(l, m)
			l.Files[templates.DropInFile] = []byte("cgroupDriver: cgroupfs\n")
		}, ""},
		"no name for vCenter": {
			func(_ *NodeSetup, m *machine) { delete(m.Names, "vc.example.com") },
			"error name-unresolved vc.example.com…vcenters[].address",
		},
		"an alias for vCenter": {func(l *NodeSetup, m *machine) {
			delete(m.Names, "vc.example.com")
			l.Cluster.VCenters[0].Address = netip.MustParseAddr("192.0.2.5")
		}, ""},
		"no name for the API": {
			func(_ *NodeSetup, m *machine) { delete(m.Names, "api.dual.example.com") }, "error name-unresolved api.dual.example.com",
		},
		"the image's own flag": {write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--node-ip=198.51.100.11\n"),
			"error kubelet-setting-hidden --node-ip…remove the flag from /etc/default/kubelet"},
		"a unit that does not use kubeadm's flags": {
			write("/usr/lib/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet\n"),
			"error kubelet-file-unread /var/lib/kubelet/kubeadm-flags.env…--node-ip, --provider-id…$KUBELET_KUBEADM_ARGS",
		},
		"a file that empties kubeadm's flags": {write("/etc/default/kubelet", "KUBELET_KUBEADM_ARGS=\n"), "error kubelet-file-unread"},
		"a flag that agrees":                  {write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--cloud-provider=external\n"), ""},
	} {
		cp, m := freshVM(t, "cp-1", Init)
		test.spoil(cp, m)
		nodetest.Expect(t, when, nodetest.Describe(cp.CheckHost(t.Context())), test.want)
	}
}

func TestAWorkerNeedNotResolveVCenter(t *testing.T) {
	worker, machine := freshVM(t, "w-1", Join)
	delete(machine.Names, "vc.example.com")
	nodetest.Expect(t, "on a worker", nodetest.Describe(worker.CheckHost(t.Context())), "")
}

func TestTheCSIControllerNeedsVCenterInDNS(t *testing.T) {
	const refusal = "error name-unresolved vc.example.com…/etc/hosts…set vcenters[].address to 192.0.2.5"
	const resolved = "/run/systemd/resolve/resolv.conf"
	type files = map[string]string
	for when, test := range map[string]struct {
		files files
		edit  func(*bootstrap.Cluster)
		want  string
	}{
		"only in the hosts file":  {want: refusal},
		"without the driver":      {edit: func(c *bootstrap.Cluster) { c.CSI = nil }},
		"with an address":         {edit: func(c *bootstrap.Cluster) { c.VCenters[0].Address = netip.MustParseAddr("192.0.2.5") }},
		"commented out":           {files: files{"/etc/hosts": "# 192.0.2.5 vc.example.com\n"}},
		"also in DNS":             {files: files{"/etc/resolv.conf": "nameserver 192.0.2.54\nnameserver 192.0.2.53\n"}},
		"under a search domain":   {files: files{"/etc/resolv.conf": "nameserver 192.0.2.54\nsearch a.example corp.example\n"}},
		"known to the stub alone": {files: files{"/etc/resolv.conf": "nameserver 127.0.0.53\n"}, want: refusal},
		"known behind the stub":   {files: files{"/etc/resolv.conf": "nameserver 127.0.0.53\n", resolved: "nameserver 192.0.2.53\n"}},
		"in the kubelet's own file": {
			files: files{"/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--resolv-conf=/etc/pods\n", "/etc/pods": "nameserver 192.0.2.53\n"},
		},
	} {
		cp, machine := freshVM(t, "cp-1", Init)
		cp.Cluster.CSI = &bootstrap.CSI{}
		machine.DNS = map[string][]string{
			"127.0.0.53": {"vc.example.com"}, "192.0.2.53": {"vc.example.com"}, "192.0.2.54": {"vc.example.com.corp.example"},
		}
		hosttest.Write(t, cp.Host, files{"/etc/hosts": "192.0.2.5 vc VC.example.com\n", "/etc/resolv.conf": "nameserver 192.0.2.54\n"})
		hosttest.Write(t, cp.Host, test.files)
		if test.edit != nil {
			test.edit(cp.Cluster)
		}
		nodetest.Expect(t, when, nodetest.Describe(cp.CheckHost(t.Context())), test.want)
	}
}

func TestAJoinGoesByTheClustersCgroupDriver(t *testing.T) {
	worker, _ := freshVM(t, "w-1", Join)
	hosttest.Write(t, worker.Host, map[string]string{"/etc/containerd/config.toml": "version = 2\n"})
	for driver, want := range map[string]string{"systemd": "warning cgroup-driver-mismatch", "cgroupfs": ""} {
		client := nodetest.Cluster(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kubelet-config"},
			Data:       map[string]string{"kubelet": "cgroupDriver: " + driver},
		})
		nodetest.Expect(t, driver, nodetest.Describe(worker.CheckJoinedSettings(t.Context(), client)), want)
	}
	nodetest.Expect(t, "no ConfigMap", nodetest.Describe(worker.CheckJoinedSettings(t.Context(), nodetest.Cluster())), "info not-checked")
}

func TestAWorkerMayHaveALeasedAddress(t *testing.T) {
	worker, machine := freshVM(t, "w-1", Join)
	machine.NICs[0].Leased = worker.IPs[:1]
	nodetest.Expect(t, "on a worker", nodetest.Describe(worker.CheckHost(t.Context())), "")
}

func TestACopyOfANodeIsReportedAsNotChecked(t *testing.T) {
	worker, _ := freshVM(t, "w-1", Join)
	worker.Host.Machine = nil
	nodetest.Expect(t, "on a copy", nodetest.Describe(worker.CheckHost(t.Context())), "info not-checked")
}
