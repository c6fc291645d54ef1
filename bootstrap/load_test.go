package bootstrap_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

func TestDefaults(t *testing.T) {
	got := cluster(t)
	equal(t, "the cluster", got, &bootstrap.Cluster{
		APIVersion: "kubeadm-vsphere.dev/v1alpha1", Kind: "Cluster", Name: "prod", KubernetesVersion: "v1.34.3",
		VCenters:     []bootstrap.VCenter{{Server: "vc.example.com", Port: 443, Folders: []string{"/dc1/vm/k8s"}}},
		ControlPlane: bootstrap.ControlPlane{Endpoint: "192.0.2.100:6443"},
		Pools: []bootstrap.Pool{
			{Name: "control-plane", Role: "control-plane", VMs: []string{"cp-*"}},
			{Name: "workers", Role: "worker", VMs: []string{"w-*"}},
		},
	})
	equal(t, "services", got.Network.Services(), []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")})
	equal(t, "families", got.Network.Families(), []bootstrap.Family{"ipv4"})
	equal(t, "the minor", got.Minor(), 34)
}

func TestOtherSpellingsMeanTheSame(t *testing.T) {
	const sha1 = "AB:CD:EF:01:23:45:67:89:AB:CD:EF:01:23:45:67:89:AB:CD:EF:01"
	vcenter := func(fields string) string { return "vcenters: [{folders: [/dc1/vm/k8s], " + fields + "}]" }
	pool := func(fields string) string { return "pools: [{name: a, vms: [a], " + fields + "}]" }
	for _, c := range [][2]string{
		{"kubernetesVersion: 1.34.3", "kubernetesVersion: v1.34.3"},
		{"kubernetesVersion: V1.34.3", "kubernetesVersion: v1.34.3"},
		{vcenter(`server: "https://VC.example.com:8443/sdk"`), vcenter("server: vc.example.com, port: 8443")},
		{vcenter(`server: "vc.example.com:8443"`), vcenter(`server: vc.example.com, port: "8443"`)},
		{vcenter(`server: "[2001:DB8::5]:443"`), vcenter(`server: "2001:db8::5"`)},
		{vcenter("server: a, thumbprint: abcdef0123456789abcdef0123456789abcdef01"), vcenter(`server: a, thumbprint: "` + sha1 + `"`)},
		{vcenter(`server: a, thumbprint: "SHA1 Fingerprint=` + sha1 + `"`), vcenter(`server: a, thumbprint: "` + sha1 + `"`)},
		{vcenter(`server: a, thumbprint: "\u200e` + strings.ReplaceAll(sha1, ":", " ") + `"`), vcenter(`server: a, thumbprint: "` + sha1 + `"`)},
		{vcenter("server: a, insecure: yes"), vcenter("server: a, insecure: true")},
		{"vcenters: [{server: a, folders: [dc1//vm/k8s/]}]", vcenter("server: a")},
		{`controlPlane: {endpoint: "https://API.example.com"}`, `controlPlane: {endpoint: "api.example.com:6443"}`},
		{`controlPlane: {endpoint: "2001:db8::100"}`, `controlPlane: {endpoint: "[2001:db8::100]:6443"}`},
		{"network: {nodeSubnets: [192.0.2.11/24]}", "network: {nodeSubnets: [192.0.2.0/24]}"},
		{pool("role: Control-Plane, taints: [{key: a, effect: noschedule}]"),
			pool("role: control-plane, taints: [{key: a, effect: NoSchedule}]")},
		{pool("labels: {a: 1.10, b: true, c: }"), pool(`labels: {a: "1.10", b: "true", c: ""}`)},
		{"nodes: [{vm: w-1, name: Edge}]", "nodes: [{vm: w-1, name: edge}]"},
		{`kubelet: {maxPods: "150"}`, "kubelet: {maxPods: 150}"},
		{"imageRepository: mirror.example/k8s/", "imageRepository: mirror.example/k8s"},
	} {
		equal(t, c[0], cluster(t, c[0]), cluster(t, c[1]))
	}
	got := cluster(t, vcenter("server: a, thumbprint: abcdef0123456789abcdef0123456789abcdef01"))
	equal(t, "the one spelling", got.VCenters[0].Thumbprint, sha1)
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	text := clusterYAML()
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	asJSON, _ := json.MarshalIndent(cluster(t), "", "\t")
	for name, content := range map[string]string{
		"CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "a byte order mark": "\ufeff" + text, "UTF-16": utf16,
		"document markers": "---\n" + text + "---\n", "JSON": string(asJSON),
	} {
		got, err := bootstrap.Load(filepath.Join(writeFiles(t, "cluster.yaml", content), "cluster.yaml"))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		equal(t, name, got, cluster(t))
	}
}

func TestEveryProblemIsReportedInTheOrderOfTheFile(t *testing.T) {
	text := clusterYAML("kubernetesVersion: 1.34", "network:\n  nodeSubnet: []", "kubelet:\n  maxpods: 1\n  podsPerCore: -1")
	_, err := bootstrap.Parse("my.yaml", []byte(text))
	var got []string
	for _, problem := range problems(t, err) {
		got = append(got, fmt.Sprintf("%s:%d %s", problem.File, problem.Line, problem.Field))
	}
	equal(t, "places", got, []string{
		"my.yaml:4 kubernetesVersion", "my.yaml:9 network.nodeSubnet", "my.yaml:11 kubelet.maxpods",
		"my.yaml:12 kubelet.podsPerCore",
	})
	contains(t, err.Error(), "did you mean nodeSubnets?", "did you mean maxPods?")
}

func TestAMisspeltKeyIsNotAlsoMissing(t *testing.T) {
	for _, c := range [][2]string{{"pools:", "pool:"}, {"controlPlane:", "controlplane:"}, {"endpoint:", "endPoint:"}, {"{name:", "{nme:"}} {
		text := strings.ReplaceAll(clusterYAML(), c[0], c[1])
		_, err := bootstrap.Parse("cluster.yaml", []byte(text))
		if got := problems(t, err); len(got) != strings.Count(text, c[1]) {
			t.Errorf("%s gives:\n%v", c[1], got)
		}
	}
}

func TestAnotherKindOfFileGivesOneProblem(t *testing.T) {
	for text, says := range map[string]string{
		"":                                    "is empty",
		"a: b\nc:":                            "start the file with apiVersion",
		"[a, b]":                              "start the file with apiVersion",
		"```yaml\n" + clusterYAML() + "```\n": "remove the lines with ```",
		strings.Replace(clusterYAML(), "name: ", "name:\u00a0", 1): "no-break spaces",
		"a: [": "is not valid YAML",
		"{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration}": "config import",
		"{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster}":            `is "cluster.x-k8s.io/v1beta1"`,
		"{apiVersion: kubeadm-vsphere.dev/v2, kind: Cluster}":              "does not know the format",
		"{apiVersion: kubeadm-vsphere.dev/v1alpha1, kind: Topology}":       "not Cluster",
		clusterYAML() + "---\n" + clusterYAML():                            "second YAML document",
	} {
		_, err := bootstrap.Parse("cluster.yaml", []byte(text))
		if got := problems(t, err); len(got) != 1 || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gives %v, want one problem with %q", text, got, says)
		}
	}
}

func TestALoginIsRefusedAndNeverQuoted(t *testing.T) {
	for _, line := range []string{
		"vcenters: [{server: a, folders: [/dc1/vm], password: Hunter2}]",
		`vcenters: [{server: "https://me:Hunter2@a/sdk", folders: [/dc1/vm]}]`,
		`vcenters: [{server: "me:Hunter2@a", folders: [/dc1/vm]}, {server: b, folders: [/dc1/vm]}]`,
		`httpProxy: {url: "http://me:Hunter2@proxy.example"}`,
		"csi: {sections: {Global: {password: Hunter2}}}",
		`imageRepository: "me:Hunter2@mirror.example"`,
	} {
		_, err := bootstrap.Parse("cluster.yaml", []byte(clusterYAML(line)))
		if text := problems(t, err).Error(); strings.Contains(text, "Hunter2") || !strings.Contains(text, "login") {
			t.Errorf("%s gives:\n%s", line, text)
		}
	}
}

func TestASecretNeverPrints(t *testing.T) {
	account := bootstrap.Account{User: "me", Password: "Hunter2"}
	encoded, _ := json.Marshal(account)
	text := fmt.Sprintf("%v %+v %#v %q %x %s", account, account, account, account.Password, account.Password, encoded)
	if strings.Contains(text, "Hunter2") {
		t.Error(text)
	}
	equal(t, "revealed", account.Password.Reveal(), "Hunter2")
}

// FuzzParse holds a bundle's copy of cluster.yaml to the meaning of the original.
func FuzzParse(f *testing.F) {
	examples, _ := filepath.Glob("../examples/*/cluster.yaml")
	for _, file := range examples {
		text, _ := os.ReadFile(file)
		f.Add(text)
	}
	f.Add([]byte(clusterYAML("csi: {}", `network: {nodeNetwork: "a\x7f\x85 b"}`, `nodes: [{vm: "1e3", ips: [192.0.2.1]}]`)))
	f.Fuzz(func(t *testing.T, text []byte) {
		first, err := bootstrap.Parse("cluster.yaml", text)
		if err != nil {
			if !diag.IsInput(err) {
				t.Fatalf("%v is no error of wrong input", err)
			}
			return
		}
		saved, err := first.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		second, err := bootstrap.Parse("cluster.yaml", saved)
		if err != nil {
			t.Fatalf("%v\n%s", err, saved)
		}
		equal(t, "the copy", second, first)
	})
}
