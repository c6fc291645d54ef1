package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

func TestANodesPatchesCountAsForKubeadm(t *testing.T) {
	const (
		addFlag = "[{op: add, path: /spec/containers/0/command/-, value: --audit-log-maxage=30}]"
		merge   = "spec: {containers: [{name: kube-apiserver, command: [kube-apiserver, --audit-log-maxage=30]}]}"
		lost    = "warning edit-will-be-lost --audit-log-maxage"
	)
	for _, c := range []struct{ file, patch, want, unchecked string }{
		{file: "kube-apiserver0+json.yaml", patch: addFlag},
		{file: "kube-apiserver+merge.yaml", patch: merge},
		{file: "kube-apiserver.yaml", patch: "metadata: {labels: {a: b}}\n---\n" + merge},
		{file: "kube-apiserver.yaml.bak", patch: merge, want: lost},
		{file: "kube-scheduler.yaml", patch: merge, want: lost},
		{"kube-apiserver+jsn.yaml", addFlag, lost, "has a name with an unknown patch type"},
		{"kube-apiserver.yaml", "{hunter2", lost, "is not valid YAML"},
		{"kube-apiserver+json.yaml", "[{op: replace, path: /spec/containers/7/command, value: [hunter2]}]", lost, "does not apply"},
		{"kube-apiserver.yaml", "spec: {containers: [{image: hunter2}]}", lost, "does not apply"},
	} {
		t.Run(c.file, func(t *testing.T) {
			findings := given{to: "1.34.3", objects: kubeadmConfig("v1.33.4", ""), files: files{
				host.APIServerManifest: apiServerPod("v1.33.4", "--audit-log-maxage=30"), host.PatchesDir + "/" + c.file: c.patch,
			}}.plan(t).Findings
			expectFindings(t, findings, c.want)
			text := fmt.Sprint(findings)
			if strings.Contains(text, "this patch "+c.unchecked) != (c.unchecked != "") || strings.Contains(text, "hunter2") {
				t.Errorf("want %q and no part of the patch, got %s", c.unchecked, text)
			}
		})
	}
}

func TestAFlagIsFoundInAPatchThatAlsoAddsAVolume(t *testing.T) {
	const patch = "[{op: add, path: /spec/volumes/-, value: {name: log}}, " +
		"{op: add, path: /spec/containers/0/volumeMounts/-, value: {name: log, mountPath: /log}}, " +
		"{op: add, path: /spec/containers/0/command/-, value: --logtostderr=true}]"
	g := given{to: "1.34.3", cluster: "patches: [{target: {kind: Pod, name: kube-scheduler}, patch: '" + patch + "'}]"}
	expectFindings(t, g.plan(t).Findings, "error control-plane-flag-removed --logtostderr")
}
