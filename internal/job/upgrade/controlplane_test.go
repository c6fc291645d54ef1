package upgrade_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// The stand-in has no etcd to take a snapshot of, so a control plane skips the phase backup.
func TestTheFirstControlPlanesUpgrade(t *testing.T) {
	c := newCluster(t, "v1.33.4", "apiServer: {extraArgs: [{name: cloud-provider, value: external}]}\n")
	cp := c.oldNode(t, "cp-1")
	expectError(t, cp.upgrade(), "version-skew: cp-1: cannot go to v1.34.3 until")
	expectError(t, c.oldNode(t, "w-1").upgrade(), "version-skew: w-1")

	var images []byte
	cp.Programs["kubeadm"] = func(args []string) (_ string, err error) {
		if args[0] == "config" {
			images, err = cp.host.ReadFile(args[len(args)-1])
			return "", err
		}
		return cp.kubeadm(args)
	}
	cp.expectOrder("install kubeadm", "pull the control plane's images of v1.34.3", "take Lease",
		"edit ConfigMap kube-system/kubeadm-config (apiServer.extraArgs.cloud-provider)", "run kubeadm upgrade apply",
		"cordon Node cp-1", "drain Node cp-1", "install kubelet", "run systemctl restart", "uncordon Node cp-1", "give back Lease")
	workflow, r := skip(t, phases.UpgradeApply(), "backup"), cp.newRun()
	must(t, cp.run(workflow, r))
	cp.expectNode(finished)
	c.expectHolder(t, "nobody")
	expectFindings(t, r.Findings, "warning drift addons; warning node-ip-unset w-1", "were not installed by this tool")

	for _, line := range []string{"advertiseAddress: 192.0.2.11", "criSocket: unix:///", "kubernetesVersion: v1.34.3"} {
		if !strings.Contains(string(images), line) || cp.host.Exists(host.RunDir+"/images.yaml") {
			t.Errorf("want %q in a file that is removed again:\n%s", line, images)
		}
	}
	stored, err := c.admin.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "kubeadm-config", metav1.GetOptions{})
	must(t, err)
	if text := stored.Data["ClusterConfiguration"]; strings.Contains(text, "cloud-provider") {
		t.Errorf("kubeadm-config keeps the removed flag:\n%s", text)
	}

	must(t, cp.run(workflow, r))
	if r.Result.Changed {
		t.Errorf("a second run has the result %+v", r.Result)
	}
	must(t, c.oldNode(t, "w-1").upgrade())
}
