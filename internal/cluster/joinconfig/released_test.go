package joinconfig_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

const joinListOfFormat1 = `
metadata:
  name: join
  namespace: kubeadm-vsphere
data:
  version: "1"
binaryData:
  roster.json.gz: |
    H4sIAAAAAAAA/8RTwW7bOhD8lWDPEr2kZL2Yt4ee2l4CFEgPjQ8UuW7ZUKRAUUoCw/9eUIpiO8ilpx45O7OjwayOoN04JIogwakW
    CngcW4qeEg33FAcbPEiYOKtqVkEBOvgUg7tzyhPII5A3fbA+gQS+EwyZYBxRNnVdve66/3wHMsWRTgV4Sk8hPmahD4a+ja2nNID8
    8SbGjaihAIHIpWlvpdw0NewLoOdE0St3IRFYMWScV4toJmk3vlt7y7Y8f9IbqQ/mkoBM1DXLY95AAQeDKDlKUddSbrZNVgwUJ6vp
    WrVrFpG4EO0aKTecC9ifCgg9+S/B+iV8AebFq87qr2NLjtKn4A/25zqLpMNE8btK+tcZG4KbaPabNKNn1fWOmA7dkiK4PDrCtLbE
    C/CqI5BrSWU/t1RADO4j+GBdXn+E38F69qI6B3JeIW8eRsRK547KDMxPevB9DJM1FEtrVs4FtLJmme2vtth+nSozUUx2oP+NiTQM
    K+0NL9UyWAVwOhUfxsynRHE4B1yAf5bs9eAdJaaDPzCz2WKZi5qfIKFTz3fBDPKGb3HOtS+go67NIXKV42gNSKgFchRYlVjjtsQG
    /yvxFnclKmxRo0FCDuey+zK/ss8HHdv+6vfi/Orn4jyf6t8Yi7Px06XvuYt3juLaUWTH/elPAAAA///v1xyxdwQAAA==
`

func releasedConfigMap(t *testing.T) *corev1.ConfigMap {
	var sample corev1.ConfigMap
	must(t, yaml.UnmarshalStrict([]byte(joinListOfFormat1), &sample))
	return &sample
}

// releasedRoster is what the sample holds. Its pools' files are cut down to the blanks that a node fills in.
func releasedRoster() *joinconfig.Config {
	subnets := func(texts ...string) (parsed []netip.Prefix) {
		for _, text := range texts {
			parsed = append(parsed, netip.MustParsePrefix(text))
		}
		return parsed
	}
	const blanks = "name: <node-name>\nprovider-id: <provider-id>\nnode-ip: <node-ip>\n"
	return &joinconfig.Config{
		Cluster: "lab", KubernetesVersion: "v1.34.3",
		ControlPlane: bootstrap.ControlPlane{Endpoint: "192.0.2.100:6443", KubeVIP: true},
		Network: bootstrap.Network{
			NodeSubnets:     subnets("192.0.2.0/24", "2001:db8::/64"),
			ExternalSubnets: subnets("203.0.113.0/24"),
			ExcludeSubnets:  subnets("198.51.100.0/24"),
			PodSubnets:      subnets("10.244.0.0/16", "fd00:10:244::/56"),
			ServiceSubnets:  subnets("10.96.0.0/12", "fd00:10:96::/112"),
		},
		OpenJoin: true, DynamicKubeletConfig: true, RecoverWatch: true,
		Resolves: []string{"vc.example.com"},
		Pools: []templates.Pool{
			{Version: 1, Name: "control-plane", Role: "control-plane", Files: map[string]string{
				"join.yaml": blanks + "advertiseAddress: <advertise-address>\n",
			}},
			{Version: 1, Name: "workers", Role: "worker", Files: map[string]string{
				"join.yaml": blanks, "kubelet.conf.d/50-pool.conf": "maxPods: 150\n",
			}},
		},
		Members: []joinconfig.Member{
			{UUID: "42010203-0405-0607-0809-0a0b0c0d0e01", Name: "cp-1", Pool: "control-plane",
				IPs: []netip.Addr{netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("2001:db8::11")}},
			{UUID: "42010203-0405-0607-0809-0a0b0c0d0e02", Name: "w-1", Pool: "workers",
				IPs: []netip.Addr{netip.MustParseAddr("192.0.2.21"), netip.MustParseAddr("2001:db8::21")}},
		},
	}
}

func TestAJoinListOfFormat1IsReadWhole(t *testing.T) {
	client, _ := holding(releasedConfigMap(t))
	fetched, err := joinconfig.Fetch(t.Context(), client)
	must(t, err)
	if diff := cmp.Diff(releasedRoster(), fetched, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}

	plan, err := fetched.Plan()
	must(t, err)
	files, err := fetched.Files(plan.Nodes[0])
	must(t, err)
	const want = `name: "cp-1"
provider-id: "vsphere://42010203-0405-0607-0809-0a0b0c0d0e01"
node-ip: "192.0.2.11,2001:db8::11"
advertiseAddress: "192.0.2.11"
`
	if got := string(files["join.yaml"]); got != want {
		t.Errorf("cp-1's join.yaml is\n%s\nwant\n%s", got, want)
	}
}

// A VM template may hold the first release for a long time.
func TestTheJoinListIsWrittenInFormat1(t *testing.T) {
	client, _ := holding()
	_, err := releasedRoster().Publish(t.Context(), client, &change.Gate{})
	must(t, err)
	sample := releasedConfigMap(t)
	written, err := client.CoreV1().ConfigMaps(sample.Namespace).Get(t.Context(), sample.Name, metav1.GetOptions{})
	must(t, err)

	// Another release of Go may compress differently.
	unpacked := func(configMap *corev1.ConfigMap) string {
		reader, err := gzip.NewReader(bytes.NewReader(configMap.BinaryData["roster.json.gz"]))
		must(t, err)
		text, err := io.ReadAll(reader)
		must(t, err)
		return string(text)
	}
	if diff := cmp.Diff(sample.Data, written.Data) + cmp.Diff(unpacked(sample), unpacked(written)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
