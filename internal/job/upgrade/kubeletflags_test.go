package upgrade

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

func TestAFlagsFileThatTheUnitDoesNotUseIsJudgedByItsOwnText(t *testing.T) {
	const unit, start = "/usr/lib/systemd/system/kubelet.service", "ExecStart=/usr/bin/kubelet --node-ip=192.0.2.21\n"
	const unread = "warning kubelet-file-unread " + host.KubeletFlagsEnv
	for name, service := range map[string]string{
		"an unused variable": "[Service]\nEnvironmentFile=-" + host.KubeletFlagsEnv + "\n" + start,
		"an unnamed file":    "[Service]\n" + start,
	} {
		t.Run(name, func(t *testing.T) {
			g := given{to: "1.34.3", files: files{unit: service, host.KubeletFlagsEnv: flagsFile("--max-pods=60")}}
			expectFindings(t, g.plan(t).Findings, unread, "never gets --max-pods")
			g.files[host.KubeletFlagsEnv] = "# ours\n" + flagsFile("--max-pods=60")
			expectFindings(t, g.plan(t).Findings, "error kubeadm-flags-unreadable "+host.KubeletFlagsEnv+"; "+unread, "holds a comment")
		})
	}
}

func TestThePlanNamesARuntimeWithAnotherCgroupDriver(t *testing.T) {
	g := given{to: "1.34.3", files: files{"/etc/containerd/config.toml": "version = 2\n"}}
	expectFindings(t, g.plan(t).Findings, "warning cgroup-driver-mismatch cgroupDriver", "/etc/containerd/config.toml")
}
