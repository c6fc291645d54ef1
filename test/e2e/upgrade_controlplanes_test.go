package e2e

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func (c controlPlanes) upgradeFirst(t *testing.T) {
	renderOnto(t, c.Lab, newRelease, upgradePools, withCSI)
	expectCSIControllerEvicted(t, c.Lab, "cp-1", func() {
		if done := runUpgrade(t, c.Node(t, "cp-1").Machine, 0, turnArgs("apply")...); !done.Verified || done.raised() != "" {
			t.Errorf("got %+v", done)
		}
	})
	if tag := providerTag(t, c.Lab); !strings.HasPrefix(tag, "v1.33.") {
		t.Errorf("the cloud provider is %s before the last control plane has moved", tag)
	}
	expectCSIDriverTag(t, c.Lab, oldDriverTag)
	waitForCSI(t, c.Lab, "cp-1", "cp-2")
}

func (c controlPlanes) restoreSecond(t *testing.T) {
	second := c.Node(t, "cp-2")
	expectCSIControllerEvicted(t, c.Lab, "cp-2", func() {
		// The kubelet's package is not to be had, which shows only after kubeadm and the drain.
		failed := second.Try(t, "kubeadm-vsphere", "upgrade", "node", "--bundle", "bundle", "--yes",
			"--install-command", `[ "$PACKAGE" = kubeadm ] && `+installFromLab)
		if failed.ExitCode != 3 || !strings.Contains(failed.Stderr, "it is cordoned") {
			t.Fatalf("got %s", failed)
		}
	})
	expectUpgradeLease(t, c.Lab, "cp-2")
	restored := runUpgrade(t, second.Machine, 0, "restore", "--install-command", installFromLab, "--yes")
	const want = "not-restored /etc/kubernetes/manifests/etcd.yaml; not-restored cluster; version-skew kube-apiserver"
	if got := restored.raised(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	c.Kubectl(t, "-n", "kube-system", "wait", "pod/kube-apiserver-cp-2", "--timeout=10m",
		"--for=jsonpath={.spec.containers[0].image}=registry.k8s.io/kube-apiserver:v"+oldRelease)
	c.Kubectl(t, "-n", "kube-system", "wait", "pod", "--selector=tier=control-plane", "--timeout=10m", "--for=condition=Ready")
	expectField(t, c.Lab, "node/cp-2", "{.spec.unschedulable}", "")
	expectUpgradeLease(t, c.Lab, "")
	waitForCSI(t, c.Lab, "cp-1", "cp-2")
}

func (c controlPlanes) upgradeSecond(t *testing.T) {
	second := c.Node(t, "cp-2")
	if done := runUpgrade(t, second.Machine, 0, turnArgs("node")...); !done.Verified || done.raised() != "" {
		t.Errorf("got %+v", done)
	}
	// No wait: the next control plane's turn may begin at once.
	expectField(t, c.Lab, "pod/etcd-cp-2", `{.status.conditions[?(@.type=="Ready")].status}`, "True")
	expectOwnIdentity(t, c.Lab, second)
	expectField(t, c.Lab, "deployment/coredns", `{..tolerations[?(@.key=="`+lab.UninitializedTaint+`")].key}`, lab.UninitializedTaint)
	if tag := providerTag(t, c.Lab); !strings.HasPrefix(tag, "v1.34.") {
		t.Errorf("the cloud provider is %s", tag)
	}
	expectCSIDriverTag(t, c.Lab, newDriverTag)
	waitForCSI(t, c.Lab, "cp-1", "cp-2")
}
