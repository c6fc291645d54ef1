package templates_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func refusal(t *testing.T, more string) string {
	t.Helper()
	_, err := templates.Build(parse(t, more))
	if !diag.IsInput(err) {
		t.Fatalf("got %v, want an error of wrong input", err)
	}
	return err.Error()
}

func TestAPatchCannotUndoWhatTheToolDecides(t *testing.T) {
	const args = "nodeRegistration: {kubeletExtraArgs: [%s]}"
	for _, c := range []struct{ target, patch, says string }{
		{"InitConfiguration", "nodeRegistration: {name: other}", "nodeRegistration.name"},
		{"InitConfiguration", "localAPIEndpoint: null", "localAPIEndpoint.advertiseAddress"},
		{"InitConfiguration", "patches: {directory: /other}", "patches.directory"},
		{"InitConfiguration", "bootstrapTokens: [{token: abcdef.0123456789abcdef}]", "would put a secret"},
		{"InitConfiguration", "certificateKey: 0123456789abcdef", "would put a secret"},
		{"JoinConfiguration", "discovery: {bootstrapToken: {token: abcdef.0123456789abcdef}}", "would put a secret"},
		{"JoinConfiguration", "discovery: {bootstrapToken: {apiServerEndpoint: 'other:1'}}", "apiServerEndpoint"},
		{"JoinConfiguration", "controlPlane: {localAPIEndpoint: {bindPort: 1}}", "would change the role"},
		{"JoinConfiguration", "nodeRegistration: {kubeletExtraArgs: {v: two}}", "must be a list such as [{name: KEY"},
		{"JoinConfiguration", "controlPlane: null", "would change the role"},
		{"JoinConfiguration", "[{op: remove, path: /nodeRegistration/kubeletExtraArgs/0}]", "--cloud-provider"},
		{"JoinConfiguration", "[{op: add, path: /nodeRegistration/kubeletExtraArgs/-, value: {name: node_ip, value: 192.0.2.9}}]", "--node-ip"},
		{"JoinConfiguration", fmt.Sprintf(args, "{name: provider-id, value: x}"), "--provider-id"},
		{"JoinConfiguration", fmt.Sprintf(args, "{name: config-dir, $patch: delete}"), "--config-dir"},
		{"JoinConfiguration", fmt.Sprintf(args, "{name: hostname-override, value: x}"), "--hostname-override"},
		{"JoinConfiguration", fmt.Sprintf(args, "{name: v, value: 2 --node-ip=192.0.2.9}"), "holds a space"},
		{"JoinConfiguration", fmt.Sprintf(args, "{name: node-labels, value: node-role.kubernetes.io/a=}"), "does not start with"},
		{"JoinConfiguration", "nodeRegistration: {criSocket: 'tcp://a'}", "criSocket"},
		{"UpgradeConfiguration", "node: null", "node.patches.directory"},
		{"UpgradeConfiguration", "apply: {etcdUpgade: false}", "did you mean etcdUpgrade?"},
		{"UpgradeConfiguration", "node: {imagePullPolicy: Seldom}", "imagePullPolicy"},
		{"ClusterConfiguration", "controlPlaneEndpoint: other", "set only controlPlane.endpoint"},
		{"ClusterConfiguration", "kubernetesVersion: v1.33.4", "set only kubernetesVersion"},
		{"ClusterConfiguration", "networking: {serviceSubnet: 'fd00::/112'}", "set only network.serviceSubnets"},
		{"ClusterConfiguration", "apiServer: {extraArgs: [{name: cloud-provider, value: external}]}", "stops the API server"},
		{"ClusterConfiguration", "apiServer: {extraArgs: [{name: advertise-address, value: 192.0.2.9}]}", "one address"},
		{"ClusterConfiguration", "apiServer: {extraArgs: {v: 2}}", "must be a list"},
		{"ClusterConfiguration", "controllerManager: {extraArgs: [{name: cloud-provider, value: vsphere}]}", "in-tree"},
		{"KubeletConfiguration", "providerID: vsphere://x", "several nodes"},
		{"KubeletConfiguration", "maxPods: -5", "maxPods"},
		{"KubeProxyConfiguration", "mode: fast", "mode"},
		{"ClusterConfiguration", "featureGates: {Imagined: true}", "Imagined"},
		{"KubeProxyConfiguration", "hostnameOverride: x", "one name"},
		{"Deployment, name: coredns", "spec: {template: {spec: {tolerations: [{key: a}]}}}", "replaces CoreDNS's tolerations"},
		{"Deployment, name: coredns", "[{op: remove, path: /spec/template/spec/tolerations}]", "replaces CoreDNS's tolerations"},
		{"Deployment, name: coredns", "spec: {template: {spec: {tolerations: null}}}", "replaces CoreDNS's tolerations"},
		{"Deployment, name: coredns", "spec: {template: {spec: {tolerations: [{operator: Exists, effect: NoExecute}]}}}",
			"replaces CoreDNS's tolerations"},
		{"Deployment, name: coredns", "spec: {template: {spec: {tolerations: [{key: node.cloudprovider.kubernetes.io/uninitialized}]}}}",
			"replaces CoreDNS's tolerations"},
		{"Deployment, name: coredns", "spec: {template: {spec: {$patch: replace, hostNetwork: true}}}", "replaces CoreDNS's tolerations"},
		{"Deployment, name: coredns", "[{op: replace, path: /spec, value: {}}]", "replaces CoreDNS's tolerations"},
		{"Deployment, name: coredns", "spec: {replica: 3}", "did you mean replicas?"},
		{"Pod, name: etcd", "[{op: append, path: /a}]", "not a JSON patch operation"},
		{"Pod, name: kube-apiserver", "[{op: add, path: /spec/containers/0/command/-, value: --cloud-config=x}]", "stops the API server"},
	} {
		t.Run(c.target+" "+c.patch, func(t *testing.T) {
			const harmless = "{target: {kind: '.*Configuration'}, patch: '[]'}"
			said := refusal(t, fmt.Sprintf("patches:\n- %s\n- {target: {kind: %s}, patch: %q}\n- %[1]s", harmless, c.target, c.patch))
			wantAll(t, said, "cluster.yaml:10: patches[1]: ", c.says, "fix: ")
			wantNone(t, said, "patches[0]", "patches[2]", "0123456789abcdef")
		})
	}
}

func TestAWrongSettingIsReportedOnceAtItsLine(t *testing.T) {
	for more, says := range map[string]string{
		"kubernetesVersion: 1.30.3": "cluster.yaml:8: kubernetesVersion: " +
			"kubeadm files are rendered for 1.31 and later",
		"clusterConfiguration:\n  apiServer:\n    certSANs: [not a name]": "cluster.yaml:10: " +
			"clusterConfiguration.apiServer.certSANs: ",
		"network: {podSubnets: [10.244.0.0/25]}": "cluster.yaml:8: network.podSubnets: ",
		"kubelet: {registerNode: false}":         "cluster.yaml:8: kubelet.registerNode: ",
		"kubeProxy: {mode: nftables}\nclusterConfiguration: {proxy: {disabled: true}}": "cluster.yaml:8: kubeProxy: " +
			"configures kube-proxy, which is turned off",
	} {
		t.Run(more, func(t *testing.T) {
			if said := refusal(t, more); !strings.HasPrefix(said, says) || strings.Count(said, "cluster.yaml:") != 1 {
				t.Errorf("got %s", said)
			}
		})
	}
}

func TestAPatchCannotAddWhatTheReleaseDoesNotKnow(t *testing.T) {
	for patch, says := range map[string]string{
		`{target: {kind: KubeletConfiguration}, patch: "mergeDefaultEvictionSettings: true"}`: "mergeDefaultEvictionSettings",
		`{target: {kind: UpgradeConfiguration}, patch: "plan: {etcdUpgrade: false}"}`:         "plan.etcdUpgrade",
		`{target: {kind: ClusterConfiguration}, patch: "encryptionAlgorithm: ECDSA-P384"}`:    "from 1.34 on",
	} {
		build(t, "patches: ["+patch+"]")
		wantAll(t, refusal(t, "kubernetesVersion: 1.31.4\npatches: ["+patch+"]"), "patches[0]", says)
	}
}

func TestRenderTrustsNeitherIdentityNorPool(t *testing.T) {
	good := identity("w-1", "192.0.2.21")
	pool := func(version int, file string) templates.Pool {
		return templates.Pool{Version: version, Files: map[string]string{templates.JoinFile: "text", file: "text"}}
	}
	for _, c := range []struct {
		pool templates.Pool
		node templates.Identity
		says string
	}{
		{pool(2, "a"), good, "has format 2, and this kubeadm-vsphere reads up to 1: use the release that wrote it, or a later one"},
		{templates.Pool{}, good, "incomplete"},
		{pool(1, "../admin.conf"), good, "leads out"},
		{pool(1, "/etc/passwd"), good, "leads out"},
		{pool(1, "a"), identity("w\"\nkind: x", "192.0.2.21"), "not a valid Node name"},
		{pool(1, "a"), templates.Identity{Name: "w-1", ProviderID: "vsphere://", IPs: good.IPs}, "UUID"},
		{pool(1, "a"), identity("w-1"), "one node IP for each IP family"},
		{pool(1, "a"), identity("w-1", "192.0.2.21", "192.0.2.22"), "one node IP for each IP family"},
		{pool(1, "a"), identity("w-1", "2001:db8::1%\"x"), "cannot be a node IP"},
	} {
		if _, err := c.pool.Render(c.node); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v, want %q", err, c.says)
		}
	}
}
