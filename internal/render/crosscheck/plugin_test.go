package crosscheck_test

import (
	"fmt"
	"testing"
)

func TestTheBuiltInFlannelIsTheOnlyPodNetwork(t *testing.T) {
	const plugin, conflict = "\nnetwork: {plugin: flannel}", "error pod-network-conflict DaemonSet kube-system/agent"
	daemons := func(container, flag string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: kube-system}, spec: {
  selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: %s, image: a, args: [%s]}]}}}}`,
			container, flag)
	}
	judge(t, map[string]scenario{
		"alone":           {keys: plugin},
		"another Flannel": {keys: plugin, manifest: daemons("main", "--kube-subnet-mgr"), want: conflict, says: "installs Flannel"},
		"Cilium":          {keys: plugin, manifest: daemons("cilium-agent", ""), want: conflict, says: "installs Cilium"},
		"Calico's operator": {
			keys: plugin, manifest: "{apiVersion: operator.tigera.io/v1, kind: Installation, metadata: {name: default}}",
			want: "error pod-network-conflict Installation default",
		},
		"kube-router for policies": {keys: plugin, manifest: daemons("kube-router", "--run-router=false")},
		"Multus":                   {keys: plugin, manifest: daemons("kube-multus", "")},
		"Cilium alone":             {manifest: daemons("cilium-agent", "")},
		"no podCIDRs": {
			keys: plugin + extraArg("controllerManager", "allocate-node-cidrs", "false"),
			want: "error pod-network-mismatch ConfigMap flannel-system/flannel", says: "allocate-node-cidrs off",
		},
	})
}
