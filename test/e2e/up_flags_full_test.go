//go:build e2efull

package e2e

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestUpChangesKubeletFlagsBesideTheAgentAndInAnUpgrade(t *testing.T) {
	t.Parallel()
	f := newFleet(t, oldRelease, "cp-1", "w-1")
	s := steps{t}
	up := s.run("a new cluster has its flags, and shows no change", func(t *testing.T) {
		f.Workstation.WriteFile(t, "policy.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n")
		f.edit(t, "controlPlane: {endpoint: '"+lab.Endpoint+"', files: [policy.yaml]}", `clusterConfiguration: {
  apiServer: {extraArgs: [{name: audit-policy-file, value: /etc/kubernetes/vsphere/files/policy.yaml}]},
  etcd: {local: {extraEnvs: [{name: SSL_CERT_DIR, value: /etc/kubernetes/vsphere/files}]}}}`)
		f.edit(t, "dynamicKubeletConfig: true", flagPatches(".*", `{name: register-schedulable, value: "true"}, {name: max-pods, value: "60"}`))
		fatalIf(t, f.converge(t, "up", "--yes").is(nil))
		f.useKubeconfig(t)
		f.expectNothingToDo(t)
	})
	s.run("its API server and etcd have controlPlane.files", func(t *testing.T) {
		for _, pod := range []string{"kube-apiserver-cp-1", "etcd-cp-1"} {
			text := f.Kubectl(t, "get", "pod", "-n", "kube-system", pod, "-o", "yaml")
			if !strings.Contains(text, "kubeadm-vsphere.dev/files-sha256") || !strings.Contains(text, "mountPath: /etc/kubernetes/vsphere/files") {
				t.Errorf("%s lacks the digest or the mount:\n%s", pod, text)
			}
		}
	}, up)
	s.run("an edit is announced, and a flag becomes a setting in one run", func(t *testing.T) {
		worker := f.Node(t, "w-1")
		worker.Sh(t, "sed -i s/register-schedulable=true/register-schedulable=1/ /var/lib/kubelet/kubeadm-flags.env")
		f.edit(t, "kubelet: {maxPods: 70}", flagPatches(".*", `{name: register-schedulable, value: "true"}`))
		if c := f.converge(t, "plan"); !strings.Contains(c.Stdout, "somebody has set --register-schedulable=1") {
			t.Errorf("the edit is not shown as drift: %s", c.Result)
		}
		f.up(t, "node update cp-1", "node update w-1", "kubelet update control-plane", "kubelet update workers")
		expectFlag(t, worker, "--register-schedulable=true", true)
		if configz := f.Kubectl(t, "get", "--raw", "/api/v1/nodes/w-1/proxy/configz"); !strings.Contains(configz, `"maxPods":70`) {
			t.Errorf("the kubelet runs with %s", configz)
		}
		f.expectNothingToDo(t)
	}, up)
	upgraded := s.run("an upgrade removes a flag that the new kubelet refuses, and adds one that the old refuses", func(t *testing.T) {
		f.release = newRelease
		f.edit(t)
		if c := f.converge(t, "plan"); c.ExitCode != 1 || !strings.Contains(c.Stdout, "kubelet-flag-removed") {
			t.Errorf("the flag in cluster.yaml must stop the upgrade: %s", c.Result)
		}
		f.edit(t, flagPatches(".*", `{name: feature-gates, value: EnvFiles=true}`))
		f.up(t, "node upgrade cp-1", "node upgrade w-1", "node update cp-1", "node update w-1")
		f.expectReady(t, "cp-1", "w-1")
		for _, node := range f.Nodes() {
			expectFlag(t, node, "--feature-gates=EnvFiles=true", true)
			expectFlag(t, node, "--register-schedulable", false)
		}
		f.expectNothingToDo(t)
		f.edit(t, "patches: []")
		f.up(t, "node update cp-1", "node update w-1")
	}, up)
	s.run("a flag is added, a bad one undone, and both removed", f.changeKubeletFlags, upgraded)
}
