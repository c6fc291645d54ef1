package bootstrap_test

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// wrong is a change to the smallest cluster.yaml, and the one problem that it must give.
type wrong struct{ lines, field, says string }

func refuses(t *testing.T, cases []wrong) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.lines, func(t *testing.T) {
			_, err := bootstrap.Parse("cluster.yaml", []byte(clusterYAML(strings.Split(c.lines, "\n")...)))
			got := problems(t, err)
			if len(got) != 1 || got[0].Field != c.field || got[0].Line == 0 || got[0].Fix == "" || !strings.Contains(got[0].String(), c.says) {
				t.Errorf("want one problem with a line and a fix, at %s, that says %q; got:\n%v", c.field, c.says, got)
			}
		})
	}
}

func TestWrongNamesVersionsAndEndpoints(t *testing.T) {
	refuses(t, []wrong{
		{"name:", "name", "is required"},
		{"name: my cluster", "name", "is not valid"},
		{"kubernetesVersion: 1.30", "kubernetesVersion", `"1.30" is not a whole release number`},
		{"kubernetesVersion: v1.28.9", "kubernetesVersion", "not supported"},
		{"kubernetesVersion: v2.31.0", "kubernetesVersion", "not supported"},
		{"kubernetesVersion: v1.38.0", "kubernetesVersion", "newer than"},
		{"controlPlane: {}", "controlPlane.endpoint", "is required"},
		{"controlPlane: {endpoint: 192.0.2.300}", "controlPlane.endpoint", "no valid host name"},
		{`controlPlane: {endpoint: "a:70000"}`, "controlPlane.endpoint", "port"},
		{"controlPlane: {endpoint: 0.0.0.0}", "controlPlane.endpoint", "cannot be reached"},
		{"controlPlane: {endpoint: api.example.com, kubeVIP: true}", "controlPlane.endpoint", "must be an IP address"},
		{`controlPlane: {endpoint: "2001:db8::100", kubeVIP: true}`, "controlPlane.endpoint", "IP family"},
		{"controlPlane: {endpoint: a, kubeVIP: maybe}", "controlPlane.kubeVIP", "neither true nor false"},
	})
}

func TestExtraArgsAsAMapAreRefusedWithTheFormThatWorks(t *testing.T) {
	refuses(t, []wrong{{"clusterConfiguration: {scheduler: {extraArgs: {v: 2}}}", "clusterConfiguration.scheduler.extraArgs", "[{name: KEY"}})
}

func TestWrongIgnoreChecks(t *testing.T) {
	refuses(t, []wrong{
		{"ignoreChecks: [vm-powered-off, hostname-twn]", "ignoreChecks[1]", "did you mean hostname-twin?"},
		{"ignoreChecks: [recover-unsafe]", "ignoreChecks[0]", "guards data"},
	})
}

func TestWrongVCenters(t *testing.T) {
	const digest = "abcdef0123456789abcdef0123456789abcdef01"
	with := func(fields string) string { return "vcenters: [{folders: [/dc1/vm], " + fields + "}]" }
	refuses(t, []wrong{
		{"vcenters: []", "vcenters", "is required"},
		{"vcenters: {server: a}", "vcenters", "must be a list"},
		{with("port: 443"), "vcenters[0].server", "is required"},
		{with(`server: "http://a"`), "vcenters[0].server", "https"},
		{with(`server: "https://a/ui"`), "vcenters[0].server", "/sdk"},
		{with("server: a, port: 70000"), "vcenters[0].port", "outside"},
		{with(`server: "a:1", port: 2`), "vcenters[0].port", "server says 1"},
		{with("server: 192.0.2.5, address: 192.0.2.5"), "vcenters[0].address", "no effect"},
		{with("server: a, thumbprint: ABCD"), "vcenters[0].thumbprint", "no SHA-256 or SHA-1"},
		{with("server: a, insecure: true, thumbprint: " + digest), "vcenters[0].insecure", "keep one"},
		{with("server: a, caFile: ca.pem, thumbprint: " + digest), "vcenters[0].caFile", "keep one"},
		{with("server: a, datacenters: [/]"), "vcenters[0].datacenters[0]", "is empty"},
		{"vcenters: [{server: a}]", "vcenters[0].folders", "is required"},
		{"vcenters: [{server: a, folders: [k8s/prod]}]", "vcenters[0].folders[0]", "/DATACENTER/vm/FOLDER"},
		{"vcenters: [{server: a, folders: [/dc1/vm/a, /dc1/vm/a/]}]", "vcenters[0].folders[1]", "twice"},
		{`vcenters: [{server: a, folders: [/a/vm]}, {server: "A:8443", folders: [/b/vm]}]`, "vcenters[1].server", "twice"},
	})
}

func TestWrongPools(t *testing.T) {
	with := func(fields string) string { return "pools: [{name: a, vms: [a], " + fields + "}]" }
	refuses(t, []wrong{
		{"pools: []", "pools", "is required"},
		{"pools: [{name: A_b, vms: [a]}]", "pools[0].name", "is not valid"},
		{"pools: [{name: a, vms: [a]}, {name: a, vms: [b]}]", "pools[1].name", "earlier pool"},
		{"pools: [{name: a}]", "pools[0].vms", "is required"},
		{`pools: [{name: a, vms: ["w-["]}]`, "pools[0].vms[0]", "no valid glob"},
		{with("role: master"), "pools[0].role", "control-plane, worker"},
		{with(`labels: {"a b": c}`), "pools[0].labels.a b", "is not valid"},
		{with(`labels: {a: "b,c=d"}`), "pools[0].labels.a", "is not valid"},
		{with("labels: {kubernetes.io/hostname: a}"), "pools[0].labels.kubernetes.io/hostname", "same host name"},
		{with("labels: {kubeadm-vsphere.dev/pool: b}"), "pools[0].labels.kubeadm-vsphere.dev/pool", "sets itself"},
		{with("labels: {topology.kubernetes.io/zone: a}") + "\nzones: {regionCategory: r, zoneCategory: z}",
			"pools[0].labels.topology.kubernetes.io/zone", "cloud provider"},
		{with("taints: [{key: a}]"), "pools[0].taints[0].effect", "is required"},
		{with("taints: [{key: a, effect: Never}]"), "pools[0].taints[0].effect", "NoSchedule"},
		{with("taints: [{key: a, effect: NoExecute}, {key: a, value: b, effect: NoExecute}]"), "pools[0].taints[1]", "repeats"},
	})
}

func TestWrongNetworksAndNodes(t *testing.T) {
	const dual = `serviceSubnets: [10.96.0.0/12, "fd00::/112"]`
	refuses(t, []wrong{
		{"network: {nodeSubnets: [192.0.2.0]}", "network.nodeSubnets[0]", "is not a subnet"},
		{"network: {nodeSubnets: 192.0.2.0/24}", "network.nodeSubnets", "must be a list"},
		{`network: {excludeSubnets: ["::ffff:192.0.2.0/120"]}`, "network.excludeSubnets[0]", "IPv6 form"},
		{"network: {nodeSubnets: [192.0.2.0/24], nodeNetwork: k8s}", "network.nodeNetwork", "keep one"},
		{"network: {serviceSubnets: [10.96.0.0/16, 10.97.0.0/16]}", "network.serviceSubnets", "one IP family"},
		{`network: {podSubnets: ["fd01::/56", 10.244.0.0/16], ` + dual + "}", "network.podSubnets", "same order"},
		{"network: {nodeSubnets: [192.0.2.0/24], " + dual + "}", "network.nodeSubnets", "no ipv6 subnet"},
		{`network: {podSubnets: ["fd01::/56"], serviceSubnets: ["fd00::"]}`, "network.serviceSubnets[0]", "is not a subnet"},
		{"nodeNames: dns", "nodeNames", "hostname, vm"},
		{"nodes: [{name: a}]", "nodes[0].vm", "is required"},
		{"nodes: [{vm: a}, {vm: a}]", "nodes[1].vm", "earlier entry"},
		{"nodes: [{vm: a, name: ../a}]", "nodes[0].name", "cannot be a Node's name"},
		{"nodes: [{vm: a, ips: [192.0.2.1/24]}]", "nodes[0].ips[0]", "is not an IP address"},
		{"nodes: [{vm: a, ips: [127.0.0.1]}]", "nodes[0].ips[0]", "cannot be a node IP"},
		{`nodes: [{vm: a, ips: ["2001:db8::1"]}]`, "nodes[0].ips[0]", "does not use"},
		{"nodes: [{vm: a, ips: [192.0.2.1, 192.0.2.2]}]", "nodes[0].ips[1]", "second address"},
		{"nodes: [{vm: a, ips: [192.0.2.1]}]\nnetwork: {excludeSubnets: [192.0.2.0/30]}", "nodes[0].ips[0]", "excludeSubnets"},
	})
}

func TestWrongSettingsOfOtherComponents(t *testing.T) {
	refuses(t, []wrong{
		{"kubelet: {maxPods: -5}", "kubelet.maxPods", ""},
		{"kubelet: {syncFrequency: 60}", "kubelet.syncFrequency", "is not a duration"},
		{"kubelet: {providerID: a}", "kubelet.providerID", "cannot be set here"},
		{"kubelet: {kind: KubeletConfiguration}", "kubelet.kind", "is not a setting"},
		{"pools: [{name: a, vms: [a], kubelet: {maxPod: 1}}]", "pools[0].kubelet.maxPod", "did you mean maxPods?"},
		{"pools: [{name: a, vms: [a], kubelet: {maxPods: -5}}]", "pools[0].kubelet.maxPods", ""},
		{"kubernetesVersion: v1.31.4\npools: [{name: a, vms: [a], kubelet: {resolvConf: /a}}]", "pools[0].kubelet.resolvConf", "before 1.32"},
		{"kubernetesVersion: v1.31.4\npools: [{name: a, vms: [a], kubelet: {systemReserved: {cpu: null}}}]",
			"pools[0].kubelet.systemReserved.cpu", "before 1.32"},
		{"clusterConfiguration: {clusterName: a}", "clusterConfiguration.clusterName", "set name"},
		{"clusterConfiguration: {networking: {podSubnet: 10.0.0.0/8}}", "clusterConfiguration.networking.podSubnet", "network.podSubnets"},
		{"clusterConfiguration: {apiServer: {extraArgs: {v: 2}}}", "clusterConfiguration.apiServer.extraArgs", "must be a list"},
		{"kubeProxy: {hostnameOverride: a}", "kubeProxy.hostnameOverride", "own name"},
	})
}

func TestAPoolMayUnsetAKubeletFieldFrom132On(t *testing.T) {
	got := cluster(t, "kubernetesVersion: v1.32.0", "kubelet: {maxPods: 50}",
		"pools: [{name: a, vms: [a], kubelet: {maxPods: null, resolvConf: /a}}]")
	equal(t, "the pool's settings", string(got.Pools[0].Kubelet), `{"maxPods":null,"resolvConf":"/a"}`)
}

func TestWrongAddons(t *testing.T) {
	const zones = "zones: {regionCategory: r, zoneCategory: z}\n"
	refuses(t, []wrong{
		{"zones:", "zones", "is empty"},
		{"zones: {zoneCategory: z}", "zones.regionCategory", "is required"},
		{"zones: {regionCategory: z, zoneCategory: z}", "zones.zoneCategory", "the same"},
		{"httpProxy:", "httpProxy", "is empty"},
		{"httpProxy: {url: proxy.example}", "httpProxy.url", "no proxy URL"},
		{`httpProxy: {url: "http://p", noProxy: ["a,b"]}`, "httpProxy.noProxy[0]", "own list item"},
		{`imageRepository: "https://mirror.example"`, "imageRepository", "no image repository"},
		{`images: {driver: "a b"}`, "images.driver", "no image reference"},
		{`manifests: ["https://example.com/a.yaml"]`, "manifests[0]", "is a URL"},
		{"manifests: [github.com/a/b]", "manifests[0]", "is a URL"},
		{"manifests: [a, a]", "manifests[1]", "twice"},
		{"patches: [{patch: a, path: b}]", "patches[0]", "either patch or path"},
		{`patches: [{path: "https://example.com/a"}]`, "patches[0].path", "is a URL"},
		{"csi:", "csi", "on or off"},
		{"csi: {clusterID: " + strings.Repeat("a", 65) + "}", "csi.clusterID", "65 bytes"},
		{`csi: {clusterID: "a\nb"}`, "csi.clusterID", "control character"},
		{"csi: {clusterIDInConfigMap: true}", "csi.clusterIDInConfigMap", "needs clusterID"},
		{"csi: {storageClasses: [{name: a}, {name: a}]}", "csi.storageClasses[1].name", "earlier class"},
		{"csi: {storageClasses: [{name: a, default: true}, {name: b, default: true}]}", "csi.storageClasses[1].default", "set on a too"},
		{"csi: {storageClasses: [{name: a, fsType: ntfs}]}", "csi.storageClasses[0].fsType", "ext4"},
		{"csi: {topology: {categories: [a], disabled: true}}", "csi.topology", "exclude each other"},
		{zones + "csi: {topology: {zoneLabel: a}}", "csi.topology", "both"},
		{"csi: {topology: {categories: [a, b, c, d, e, f]}}", "csi.topology.categories", "more than"},
		{"csi: {topology: {categories: [a, a]}}", "csi.topology.categories", "repeated"},
		{`csi: {topology: {categories: [""]}}`, "csi.topology.categories", "empty"},
		{"zones: {regionCategory: my region, zoneCategory: z}\ncsi: {}", "csi.topology", `"my region"`},
		{"vcenters: [{server: a, folders: [/a/vm]}, {server: b, folders: [/b/vm]}]\ncsi: {}", "csi.topology", "several vCenters"},
		{"csi: {sections: {Labels: {a: b}}}", "csi.sections.Labels", "no section"},
		{`csi: {sections: {'VirtualCenter "other"': {a: b}}}`, `csi.sections.VirtualCenter "other"`, "names no server"},
		{`csi: {sections: {Global: {"a b": c}}}`, "csi.sections.Global.a b", "no INI key"},
	})
}

func TestTagCategories(t *testing.T) {
	const zones = "zones: {regionCategory: r, zoneCategory: z}"
	for _, c := range []struct {
		lines    []string
		csi, all []string
	}{
		{[]string{"csi: {}"}, nil, nil},
		{[]string{zones}, nil, []string{"r", "z"}},
		{[]string{zones, "csi: {}"}, []string{"r", "z"}, []string{"r", "z"}},
		{[]string{zones, "csi: {topology: {disabled: true}}"}, nil, []string{"r", "z"}},
		{[]string{zones, "csi: {topology: {categories: [z, rack]}}"}, []string{"z", "rack"}, []string{"r", "rack", "z"}},
	} {
		got := cluster(t, c.lines...)
		equal(t, strings.Join(c.lines, "; "), [][]string{got.CSICategories(), got.TagCategories()}, [][]string{c.csi, c.all})
	}
}
