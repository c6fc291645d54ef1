package upgrade

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

func TestThePlanJudgesTheFlagsThatTheNewKubeletGets(t *testing.T) {
	const (
		flag   = "azure-container-registry-config"
		args   = "{kubeletExtraArgs: [{name: " + flag + ", value: /a}]}"
		record = `{"version": 1, "state": {"kubeletFlags": [{"name": "` + flag + `", "value": "/a"}]}}`
	)
	blocks := func(g given) (messages string) {
		for _, finding := range g.plan(t).Blocking() {
			if finding.Check == "kubelet-flag-removed" {
				messages += finding.Message + "\n"
			}
		}
		return messages
	}
	g := given{to: "1.34.3", cluster: "\n", files: files{"/etc/hostname": "w-1", host.KubeletFlagsEnv: flagsFile("--" + flag + "=/a")}}
	if blocks(g) == "" {
		t.Error("somebody else's flag does not stop the upgrade")
	}
	g.files[host.StateDir+"/applied.json"] = record
	if got := blocks(g); got != "" {
		t.Errorf("a flag that has left cluster.yaml stops the upgrade: %s", got)
	}
	g.cluster = "patches: [{target: {kind: JoinConfiguration}, patch: 'nodeRegistration: " + args + "'}]"
	if got := blocks(g); !strings.Contains(got, "the kubeletExtraArgs that cluster.yaml gives pool workers") {
		t.Errorf("with the flag still in cluster.yaml: %q", got)
	}
}
