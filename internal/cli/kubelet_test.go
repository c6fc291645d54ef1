package cli

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

// withKubeletCopy makes a working folder in which node/ is a copy of a node whose maxPods is set by a flag.
func withKubeletCopy(t *testing.T) {
	t.Helper()
	files := map[string]string{"change.yaml": "maxPods: 200\n", "empty/file": "", "broken" + kubelettest.UnitFile: "[Service]\n"}
	for name, content := range kubelettest.Files(map[string]string{kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--max-pods=90\n"}) {
		files["node"+name] = content
	}
	inFolder(t, files)
}

func TestKubeletApplyAndRollbackOnACopy(t *testing.T) {
	withKubeletCopy(t)
	explain := []string{"kubelet", "explain", "maxPods", "--root", "node"}
	run(t, "kubelet", "apply", "-f", "change.yaml", "--root", "node").
		expect(t, 1, "kubelet-setting-hidden", "/etc/default/kubelet", "--move-flag")
	run(t, "kubelet", "apply", "-f", "change.yaml", "--root", "node", "--move-flag", "--dry-run").
		expect(t, 0, "maxPods   90     200", "would run systemctl restart")
	run(t, explain...).expect(t, 0, "90      /etc/default/kubelet (--max-pods)")

	runWithInput(t, `{"maxPods": 200}`, "kubelet", "apply", "-f", "-", "--root", "node", "--move-flag", "-o", "json").
		expect(t, 0, `"to": 200`, `"readBack": false`, "only files were changed")
	run(t, explain...).expect(t, 0, "200     /etc/kubernetes/vsphere/kubelet.conf.d/90-local.conf")

	run(t, "kubelet", "rollback", "--root", "node").expect(t, 0, "maxPods   200    90")
	run(t, explain...).expect(t, 0, "90      /etc/default/kubelet (--max-pods)")
	run(t, "kubelet", "rollback", "--root", "node").expect(t, 2, "no change")
}

func TestKubeletRollbackRefusesWhileAChangeIsUnderWay(t *testing.T) {
	withKubeletCopy(t)
	node, err := host.Open("node", &change.Gate{})
	if err != nil {
		t.Fatal(err)
	}
	unlock, err := node.Flock("kubelet apply")
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	if err := node.WriteFile(host.StateDir+"/kubelet.json", []byte(`{"version": 1, "state": {"pending": {}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, "kubelet", "rollback", "--root", "node", "--timeout", "1m").expect(t, 3, "kubelet apply")
}

func TestKubeletApplyDoesNotCallAHiddenChangeDone(t *testing.T) {
	withKubeletCopy(t)
	run(t, "kubelet", "apply", "-f", "change.yaml", "--root", "node", "--ignore-checks", "kubelet-setting-hidden").
		expect(t, 0, "is not in effect")
}

func TestKubeletCommandsRefuseWrongInput(t *testing.T) {
	withKubeletCopy(t)
	run(t, "kubelet", "apply", "--root", "node").expect(t, 2, "filename")
	run(t, "kubelet", "apply", "--root", "node", "-f", "none.yaml").expect(t, 2, "none.yaml")
	run(t, "kubelet", "apply", "--root", "empty", "-f", "change.yaml").expect(t, 2, "holds none of the kubelet's files")
	run(t, "kubelet", "explain", "--root", "node", "maxPod").expect(t, 2, "did you mean maxPods?")
	run(t, "kubelet", "explain", "--root", "broken").expect(t, 2, "has no ExecStart")
	run(t, "kubelet", "explain", "--root", "empty").expect(t, 0, "not-checked")
}

func TestKubeletStatusNamesANodeThatFailed(t *testing.T) {
	inFolder(t, map[string]string{"nodes.yaml": `apiVersion: v1
kind: Node
metadata:
  name: w-1
  annotations:
    kubeadm-vsphere.dev/kubelet-assigned: '{"version":1,"revision":"new"}'
    kubeadm-vsphere.dev/kubelet-status: '{"version":1,"answers":{"revision":"new"},"state":"failed",
      "active":"old","lastGood":"old","message":"it exited"}'
`})
	run(t, "kubelet", "status", "--objects", "nodes.yaml").
		expect(t, 1, "failed   new        old      old", "kubelet-revision-failed", "it exited")
	run(t, "kubelet", "status", "--objects", "nodes.yaml", "-o", "json").expect(t, 1, `"lastGood": "old"`)
}

func TestKubeletStatusNamesAFlagThatHidesARolledOutSetting(t *testing.T) {
	const node = `apiVersion: v1
kind: Node
metadata:
  name: NAME
  annotations:
    kubeadm-vsphere.dev/kubelet-status: '{"version":1,"answers":{"revision":"new"},"state":"applied","active":"new","readBack":true,
      "hidden":[{"name":"maxPods","wanted":"150","value":"20","flag":"--max-pods","source":"/etc/default/kubelet"}]}'
`
	inFolder(t, map[string]string{"nodes.yaml": strings.Replace(node, "NAME", "w-1", 1) + "---\n" + strings.Replace(node, "NAME", "w-2", 1)})
	run(t, "kubelet", "status", "--objects", "nodes.yaml").
		expect(t, 1, "hidden   new", "kubelet-setting-hidden  w-1", "it gives 20, not 150", "remove --max-pods from /etc/default/kubelet")
}
