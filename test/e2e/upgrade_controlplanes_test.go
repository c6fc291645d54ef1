package e2e

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestASecondControlPlaneIsRestoredAndThenMovesTheAddons(t *testing.T) {
	l := oldCluster(t, "cp-1", "cp-2")
	first, second := l.Node(t, "cp-1"), l.Node(t, "cp-2")
	renderOnto(t, l, newRelease, upgradePools)

	runUpgrade(t, first.Machine, 0, turnArgs("apply")...)
	if tag := providerTag(t, l); !strings.HasPrefix(tag, "v1.33.") {
		t.Errorf("the cloud provider is %s before the last control plane has moved", tag)
	}

	// The kubelet's package is not to be had, which shows only after kubeadm and the drain.
	failed := second.Try(t, "kubeadm-vsphere", "upgrade", "node", "--bundle", "bundle", "--yes",
		"--install-command", `[ "$PACKAGE" = kubeadm ] && `+installFromLab)
	if failed.ExitCode != 3 || !strings.Contains(failed.Stderr, "it is cordoned") {
		t.Fatalf("got %s", failed)
	}
	expectUpgradeLease(t, l, "cp-2")
	restored := runUpgrade(t, second.Machine, 0, "restore", "--install-command", installFromLab, "--yes")
	const want = "not-restored /etc/kubernetes/manifests/etcd.yaml; not-restored cluster; version-skew kube-apiserver"
	if got := restored.raised(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	l.Kubectl(t, "-n", "kube-system", "wait", "pod/kube-apiserver-cp-2", "--timeout=10m",
		"--for=jsonpath={.spec.containers[0].image}=registry.k8s.io/kube-apiserver:v"+oldRelease)
	l.Kubectl(t, "-n", "kube-system", "wait", "pod", "--selector=tier=control-plane", "--timeout=10m", "--for=condition=Ready")
	expectField(t, l, "node/cp-2", "{.spec.unschedulable}", "")
	expectUpgradeLease(t, l, "")

	if done := runUpgrade(t, second.Machine, 0, turnArgs("node")...); !done.Verified || done.raised() != "" {
		t.Errorf("got %+v", done)
	}
	// No wait: the next control plane's turn may begin at once.
	expectField(t, l, "pod/etcd-cp-2", `{.status.conditions[?(@.type=="Ready")].status}`, "True")
	expectOwnIdentity(t, l, second)
	expectField(t, l, "deployment/coredns", `{..tolerations[?(@.key=="`+lab.UninitializedTaint+`")].key}`, lab.UninitializedTaint)
	if tag := providerTag(t, l); !strings.HasPrefix(tag, "v1.34.") {
		t.Errorf("the cloud provider is %s", tag)
	}
}
