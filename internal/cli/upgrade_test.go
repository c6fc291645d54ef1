package cli

import (
	"strings"
	"testing"
	"unicode/utf16"
)

const upgradeObjects = `apiVersion: v1
kind: ConfigMap
metadata: {name: kubeadm-config, namespace: kube-system}
data:
  ClusterConfiguration: |
    apiVersion: kubeadm.k8s.io/v1beta4
    kubernetesVersion: v1.33.4
    scheduler:
      extraArgs: [{name: feature-gates, value: ElasticIndexedJob=true}]
---
apiVersion: v1
kind: Node
metadata: {name: w-1}
status: {nodeInfo: {kubeletVersion: v1.33.4}}
`

func upgradeCopies(objects string) map[string]string {
	return map[string]string{
		"objects.yaml":                          objects,
		"w-1/etc/hostname":                      "W-1\n",
		"w-1/var/lib/kubelet/config.yaml":       "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n",
		"w-1/var/lib/kubelet/kubeadm-flags.env": `KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.21 --cloud-config=/etc/vsphere.conf"` + "\n",
		"empty/README":                          "",
	}
}

func TestUpgradePlanReadsCopiesHoweverTheDumpWasSaved(t *testing.T) {
	powerShell := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(upgradeObjects, "\n", "\r\n"))) {
		powerShell = append(powerShell, byte(unit), byte(unit>>8))
	}
	for _, objects := range []string{upgradeObjects, "\ufeff\n" + upgradeObjects, string(powerShell)} {
		inFolder(t, upgradeCopies(objects))
		run(t, "upgrade", "plan", "--to", "1.34.3", "--objects", "objects.yaml", "--root", "w-1").expect(t, 1,
			"From v1.33.4 to v1.34.3: 2 errors and 0 warnings.", "upgrade node", "cloud provider",
			"error  control-plane-flag-removed  ElasticIndexedJob", "error  kubelet-flag-removed  --cloud-config")
	}
	run(t, "upgrade", "plan", "--to", "1.34.3", "--root", "w-1", "--ignore-checks", "kubelet-flag-removed").expect(t, 0,
		"From an unknown release to v1.34.3: 0 errors and 1 warning.", "not-checked  cluster")
}

func TestUpgradeRefusesWrongInput(t *testing.T) {
	inFolder(t, upgradeCopies(upgradeObjects))
	for _, c := range []struct{ args, says string }{
		{"plan --root w-1", `"to" not set`},
		{"plan --to 1.34 --root w-1", "all three numbers"},
		{"plan --to 1.34.3 --root=", "--root is empty"},
		{"plan --to 1.34.3 --objects=", "--objects is empty"},
		{"plan --to 1.34.3 --root nowhere", "nowhere"},
		{"plan --to 1.34.3 --root empty", "neither a kubelet's files nor a control plane's"},
		{"plan --to 1.34.3 --objects nothing.yaml", "nothing.yaml"},
		{"plan --to 1.34.3 --root w-1 --bundle empty", "empty"},
		{"apply --bundle empty --dry-run", "empty"},
		{"node --dry-run", "cluster.yaml"},
		{"node --dry-run --skip-phases plan", "cannot be skipped"},
		{"node --dry-run --drain-timeout -1s", "negative"},
		{"restore one two", "at most 1"},
	} {
		t.Run(c.args, func(t *testing.T) { run(t, strings.Fields("upgrade "+c.args)...).expect(t, 2, c.says) })
	}
}
