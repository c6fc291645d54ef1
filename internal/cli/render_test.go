package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
)

// inExample makes a working folder with a copy of an example, and returns a function that edits one of its files.
func inExample(t *testing.T, name string) (edit func(file, old, replacement string)) {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../examples/"+name)); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	return func(file, old, replacement string) {
		t.Helper()
		text, err := os.ReadFile(file)
		if err != nil || !strings.Contains(string(text), old) {
			t.Fatalf("%s lacks %q: %v", file, old, err)
		}
		if err := os.WriteFile(file, []byte(strings.Replace(string(text), old, replacement, 1)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func offline(t *testing.T, args ...string) outcome {
	t.Helper()
	return run(t, append(args, "--topology", "topology.yaml")...)
}

func expectNoBundle(t *testing.T) {
	t.Helper()
	if _, err := os.Lstat("bundle"); err == nil {
		t.Error("a bundle was written")
	}
}

func TestCheckRefusesWhateverRenderWould(t *testing.T) {
	for says, change := range map[string][2]string{
		"cluster.yaml:5: kubernetesVersion": {"v1.34.3", "v1.30.4"},
		"matches nothing":                   {"pools:", "patches: [{patch: '{kind: DaemonSet, metadata: {name: absent}}'}]\npools:"},
		"cannot be changed or removed":      {"pools:", "patches: [{patch: '{kind: JoinConfiguration, nodeRegistration: {name: a}}'}]\npools:"},
		`container "cpi" has no image`: {"pools:",
			"patches: [{target: {kind: DaemonSet}, patch: '{spec: {template: {spec: {containers: [{name: cpi, tty: true}]}}}}'}]\npools:"},
		"names no image": {"pools:", "images: {absent: 'a.example/b:1'}\npools:"},
	} {
		t.Run(says, func(t *testing.T) {
			inExample(t, "minimal")("cluster.yaml", change[0], change[1])
			offline(t, "check").expect(t, 2, says)
			offline(t, "render").expect(t, 2, says)
			expectNoBundle(t)
		})
	}
}

func TestAReleaseThatIsTooOldIsRefusedBeforeDiscovery(t *testing.T) {
	inExample(t, "minimal")("cluster.yaml", "v1.34.3", "v1.30.4")
	for _, command := range []string{"check", "render"} {
		run(t, command, "--topology", "absent.yaml").expect(t, 2, "rendered for 1.31 and later")
	}
}

func TestAnErrorStopsTheRenderUnlessItIsIgnored(t *testing.T) {
	inExample(t, "highly-available")("topology.yaml", "poweredOn", "poweredOff")
	offline(t, "check").expect(t, 1, "Checked 6 VMs: 1 error, 0 warnings.", "batch-1")
	offline(t, "render", "-o", "json").expect(t, 1, `"check": "vm-powered-off"`)
	expectNoBundle(t)
	offline(t, "check", "--ignore-checks", "vm-powered-off").expect(t, 0, "0 errors, 1 warning.")
	offline(t, "render", "--ignore-checks", "vm-powered-off").expect(t, 0, "Wrote bundle for 5 nodes.", "vm-powered-off")
}

func TestADryRunOfRenderWritesNothing(t *testing.T) {
	inExample(t, "minimal")
	offline(t, "render", "--dry-run").expect(t, 0, "would write bundle/nodes/w-1/join.yaml", "Nothing was written.")
	expectNoBundle(t)
}

func TestDiffSeesASettingButNoVMotion(t *testing.T) {
	edit := inExample(t, "minimal")
	offline(t, "render", "--diff").expect(t, 1, "bundle-outdated")
	expectNoBundle(t)
	offline(t, "render").expect(t, 0)

	edit("topology.yaml", "/esx-1", "/esx-2")
	offline(t, "render", "--diff").expect(t, 0, "bundle is up to date.")

	edit("cluster.yaml", "pools:", "kubelet: {maxPods: 77}\npools:")
	offline(t, "render", "--diff").expect(t, 1, "+maxPods: 77", "nodes/cp-1/init.yaml")
	offline(t, "render", "--diff", "-o", "json").expect(t, 1, `"written": false`, `"change": "change"`)
	offline(t, "render").expect(t, 0)
	offline(t, "render", "--diff").expect(t, 0)
}

func TestDiffSaysWhatWouldStopTheRender(t *testing.T) {
	inExample(t, "minimal")
	offline(t, "render").expect(t, 0)
	must(t, os.WriteFile("bundle/notes.txt", []byte("mine"), 0o644))
	offline(t, "render", "--diff").expect(t, 1, "would be lost: notes.txt", "fix: move that out of it;")
}

func TestAnEditedBundleIsNotRead(t *testing.T) {
	edit := inExample(t, "minimal")
	t.Setenv("VSPHERE_USER", "k8s@vsphere.local")
	t.Setenv("VSPHERE_PASSWORD", "x")
	offline(t, "render").expect(t, 0)
	commands := []string{"discover", "secrets"}
	for _, command := range commands {
		run(t, command, "--bundle", "bundle").expect(t, 0)
	}
	edit("bundle/cluster.yaml", "v1.34.3", "v1.33.4")
	for _, command := range commands {
		run(t, command, "--bundle", "bundle").expect(t, 2, "differs from its SHA256SUMS in cluster.yaml")
	}
}

func TestManifestsCannotFetchOrRunAnything(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	for _, c := range []struct{ file, old, replacement, says string }{
		{"cluster.yaml", "[platform]", "[" + server.URL + "/a.yaml]", "nothing is fetched"},
		{"cluster.yaml", "provider-resources.yaml", server.URL + "/a.yaml", "nothing is fetched"},
		{"platform/kustomization.yaml", "operator.yaml", server.URL + "/a.yaml", "never uses the network"},
		{"platform/kustomization.yaml", "resources:", "helmCharts: [{name: a, repo: " + server.URL + "}]\nresources:", "would run Helm"},
		{"platform/kustomization.yaml", "resources:",
			"generators: ['{apiVersion: a.example/v1, kind: Script, metadata: {name: a}}']\nresources:", "would run the plugin"},
	} {
		t.Run(c.says, func(t *testing.T) {
			inExample(t, "gitops")(c.file, c.old, c.replacement)
			offline(t, "render").expect(t, 2, c.says)
			expectNoBundle(t)
		})
	}
	if requests.Load() > 0 {
		t.Errorf("the server got %d requests", requests.Load())
	}
}

func TestAFaultInAKustomizeFolderIsPlaced(t *testing.T) {
	edit := inExample(t, "gitops")
	dir, _ := os.Getwd()
	edit("platform/operator.yaml", "  name: network-operator\n", "")
	offline(t, "check").expect(t, 2, "cluster.yaml:17: manifests[0]: kustomize: ", "missing metadata.name")
	edit("platform/operator.yaml", "kind: Deployment", "kind: [")
	offline(t, "check").expect(t, 2, " "+dir+"/platform/operator.yaml:")
}

func TestImagesNeedsNoVCenterEvenWithAPatchOfTheAddressRules(t *testing.T) {
	edit := inExample(t, "air-gapped")
	t.Setenv("PATH", t.TempDir())
	offline(t, "render").expect(t, 0)
	config, err := os.ReadFile("bundle/addons/cloud-provider/config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("patch.yaml", config, 0o644); err != nil {
		t.Fatal(err)
	}
	edit("patch.yaml", "global:\n", "global:\n      soapRoundtripCount: 5\n")
	edit("cluster.yaml", "pools:", "patches: [{path: patch.yaml}]\npools:")
	offline(t, "check").expect(t, 0)
	run(t, "images").expect(t, 0, "registry.k8s.io/kube-apiserver:v1.34.3", "mirror.example/k8s/csi-vsphere/driver:")
}
