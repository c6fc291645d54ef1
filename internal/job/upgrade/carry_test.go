package upgrade

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

func TestALaterControlPlaneTakesBackAFlagThatHasLeftClusterYAML(t *testing.T) {
	const flag = "scheduler: {extraArgs: [{name: v, value: '2'}]}"
	record := strings.Replace(configMap(kube.AppliedName, "applied.json", `{"config": {"clusterConfiguration": "`+flag+`"}}`),
		"namespace:", "annotations: {kubeadm-vsphere.dev/format: '1'}, namespace:", 1)
	for later, edits := range map[bool]int{true: 1, false: 0} {
		repairs := given{to: "1.34.3", cluster: "#", objects: kubeadmConfig("v1.34.3", flag) + record, later: later}.plan(t).Repairs
		if len(repairs.ConfigMaps) != edits || repairs.config.Args(controlplane.Scheduler).Has("v") == later {
			t.Errorf("later is %t, and the edits are %s", later, repairs.ConfigMaps)
		}
	}
}

func TestAnUpgradeNeverDropsTheKeyFileOfARunningAPIServer(t *testing.T) {
	const flag = "--encryption-provider-config=/etc/kubernetes/pki/encryption-config.yaml"
	server := func(node, flag string) string {
		return "---\n{apiVersion: v1, kind: Pod, metadata: {name: kube-apiserver-" + node + ", namespace: kube-system}, " +
			"spec: {nodeName: " + node + ", containers: [{name: kube-apiserver, command: [kube-apiserver, " + flag + "]}]}}\n"
	}
	objects := kubeadmConfig("v1.33.4", "") + server("cp-1", flag)
	all := given{to: "1.34.3", cluster: "#", objects: objects + server("cp-2", flag)}.plan(t)
	if !slices.Contains(all.Repairs.config.Args(controlplane.APIServer), controlplane.Encryption) || all.Blocking().Err() != nil {
		t.Errorf("kubeadm-config does not get the flag: %v", all.Blocking())
	}
	some := given{to: "1.34.3", cluster: "#", objects: objects + server("cp-2", "")}.plan(t)
	if err := some.Blocking().Err(); err == nil || some.Blocking()[0].Check != "encryption-unsafe" {
		t.Errorf("got %v", some.Blocking())
	}
}
