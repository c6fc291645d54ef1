package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// frozenProcess is what a power cut can find in the middle of runc's work. Only with cgroup v1 does it outlast a kill.
const frozenProcess = `if cd /sys/fs/cgroup/freezer; then
	systemd-run --unit frozen sleep infinity
	mkdir frozen
	systemctl show --property MainPID --value frozen >frozen/cgroup.procs
	echo FROZEN >frozen/freezer.state
fi`

// The other scenarios take these things for granted.
func TestLabNodeBehavesLikeAVM(t *testing.T) {
	l := lab.New(t)
	node := l.Boot(t, "cp-1", "1.33.4")

	if got := node.Run(t, "kubelet", "--version"); got != "Kubernetes v1.33.4\n" {
		t.Errorf("the kubelet is %q", got)
	}
	if got := node.Run(t, "ip", "route", "get", "203.0.113.1"); !strings.Contains(got, "src 198.51.100.11") {
		t.Errorf("the default route should lead away from the node's address 192.0.2.11: %s", got)
	}
	if got := l.Workstation.Run(t, "ip", "route", "show", "default"); got != "" {
		t.Errorf("the lab has a way out: %s", got)
	}
	if got := node.Run(t, "curl", "-sSk", "https://"+lab.VCenterName+"/sdk/vimServiceVersions.xml"); !strings.Contains(got, "urn:vim25") {
		t.Errorf("vCenter answered %q", got)
	}

	node.WriteFile(t, "note", "kept")
	node.Sh(t, frozenProcess)
	node.PowerOff(t)
	node.PowerOn(t)
	node.Use(t, "1.34.3")
	if got := node.ReadFile(t, "note"); got != "kept" {
		t.Errorf("after a power cycle the file holds %q", got)
	}

	l.PlainInit(t, node)
	l.WaitUntilReady(t, "cp-1")
	l.RunPod(t, "client", "cp-1")
	if got := node.Run(t, "crictl", "ps", "--name", "kube-apiserver"); !strings.Contains(got, "Running") {
		t.Errorf("crictl lists\n%s", got)
	}
	lab.Eventually(t, "a pod resolves vCenter through CoreDNS", func() error {
		answer := l.Workstation.Try(t, "kubectl", "exec", "client", "--", "nslookup", "-type=a", lab.VCenterName)
		if !strings.Contains(answer.Stdout, "198.51.100.1\n") {
			return errors.New(answer.String())
		}
		return nil
	})
}
