package kustomize

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

const (
	configMap  = "apiVersion: v1\ndata:\n  a: b\nkind: ConfigMap\nmetadata:\n  name: one\n"
	namespace  = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: net\n"
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: net},
 spec: {template: {spec: {containers: [{name: a, image: a}, {name: b, image: b}]}}}}`
)

func files(namesAndContents ...string) Files {
	all := Files{}
	for i := 0; i < len(namesAndContents); i += 2 {
		all[namesAndContents[i]] = []byte(namesAndContents[i+1])
	}
	return all
}

func wantWrong(t *testing.T, err error, texts ...string) {
	t.Helper()
	if !diag.IsInput(err) {
		t.Fatalf("got %v, want an error of wrong input", err)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error lacks %q:\n%v", text, err)
		}
	}
}

func TestBuildTakesAnyFileNameAndOrdersAsKubectlDoes(t *testing.T) {
	built, err := Build(files(
		"top/kustomization.yaml", `resources: ["my map+1.yaml", ../base]`, "top/my map+1.yaml", configMap,
		"base/kustomization.yml", "resources: [ns.yaml]", "base/ns.yaml", namespace,
		"unused/kustomization.yaml", "helmCharts: [{name: x}]",
	), "top")
	if want := namespace + "---\n" + configMap; err != nil || string(built) != want {
		t.Errorf("got %q, %v; want %q", built, err, want)
	}
}

func TestNoFieldReachesTheNetwork(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	const builtin = "apiVersion: builtin, metadata: {name: p}, kind: "
	for _, kustomization := range []string{
		"resources: [URL]", "Resources: [URL]", "bases: [URL]", "components: [URL]", "resources: [git::URL]",
		"crds: [URL]", "configurations: [URL]", "openapi: {path: URL}", "replacements: [{path: URL}]",
		"patches: [{path: URL}]", "patchesJson6902: [{path: URL, target: {name: a}}]", "patchesStrategicMerge: [URL]",
		"configMapGenerator: [{name: a, files: [URL]}]", "configMapGenerator: [{name: a, files: [key=URL]}]",
		"configMapGenerator: [{name: a, envs: [URL]}]", "secretGenerator: [{name: a, env: URL}]",
		"generators: [URL]", "transformers: [URL]", "validators: [URL]", "transformers: [plugin.yaml]",
		"transformers: ['{" + builtin + "PatchStrategicMergeTransformer, paths: [URL]}']",
		"transformers: ['{" + builtin + "ReplacementTransformer, replacements: [{path: URL}]}']",
		"transformers: ['{" + builtin + "ValueAddTransformer, targetFilePath: URL}']",
		"generators: ['{" + builtin + "ConfigMapGenerator, files: [URL]}']",
	} {
		t.Run(kustomization, func(t *testing.T) {
			address := `"` + server.URL + `/a/b"`
			text := strings.NewReplacer("git::URL", `"git::`+address[1:], "key=URL", `"key=`+address[1:], "URL", address).Replace(kustomization)
			_, err := Build(files(
				"kustomization.yaml", "resources: [nested]", "nested/Kustomization", text,
				"nested/plugin.yaml", "{"+builtin+"PatchTransformer, path: "+address+"}",
			), ".")
			wantWrong(t, err, "nested/Kustomization:1", "never uses the network")
		})
	}
	if requests.Load() > 0 {
		t.Errorf("the server got %d requests", requests.Load())
	}
}

func TestEveryFormOfGitAddressIsKnown(t *testing.T) {
	for _, name := range []string{
		"github.com/a/b", "github.com:a/b", "git@git.example:a/b", "ssh://git.example/a/b", "file:///a/b", "git::git.example/a/b",
	} {
		if !gitAddress.MatchString(name) && !webAddress.MatchString(name) {
			t.Errorf("%s passes for a local path", name)
		}
	}
}

func TestBadKustomizationsAreWrongInput(t *testing.T) {
	bomb := "a: &a [x,x,x,x,x,x,x,x,x,x]\n"
	for _, level := range "bcdefgh" {
		bomb += string(level) + ": &" + string(level) + " [" + strings.Repeat("*"+string(level-1)+",", 10) + "]\n"
	}
	for kustomization, want := range map[string]string{
		"helmCharts: [{name: x}]":                       "would run Helm",
		"helmChartInflationGenerator: [{chartName: x}]": "would run Helm",
		"generators: [exec.yaml]":                       `would run the plugin "Runner"`,
		"generators: ['{apiVersion: builtin, kind: HelmChartInflationGenerator, metadata: {name: a}}']": "would run the plugin",
		"transformers: [folder]":   "not the configuration of a built-in plugin",
		"resources: [absent.yaml]": `"absent.yaml" is not among the files`,
		"resources: [bomb.yaml]":   "aliases that expand",
		"resources: [broken.yaml]": "broken.yaml:2",
		"resourcez: []":            "resourcez",
		"resources: [.]":           "cycle",
	} {
		t.Run(kustomization, func(t *testing.T) {
			_, err := Build(files(
				"kustomization.yaml", kustomization, "bomb.yaml", bomb, "broken.yaml", "a: b\n c: d", "folder/kustomization.yaml", "resources: []",
				"exec.yaml", "{apiVersion: example.com/v1, kind: Runner, metadata: {name: a}}",
			), ".")
			wantWrong(t, err, want)
		})
	}
}

func TestBuiltInPluginsWorkAndDeprecatedFieldsPrintNothing(t *testing.T) {
	captured, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	terminal := os.Stderr
	os.Stderr = captured
	defer func() { os.Stderr = terminal }()

	built, err := Build(files("map.yaml", configMap, "kustomization.yaml", `
resources: [map.yaml]
commonLabels: {old: style}
transformers: ["{apiVersion: builtin, kind: PrefixTransformer, metadata: {name: p},
  prefix: my-, fieldSpecs: [{path: metadata/name}]}"]`), ".")
	if err != nil || !strings.Contains(string(built), "old: style") || !strings.Contains(string(built), "name: my-one") {
		t.Errorf("got %s, %v", built, err)
	}
	if printed, _ := os.ReadFile(captured.Name()); len(printed) > 0 || os.Stderr != captured {
		t.Errorf("printed %q; standard error restored: %t", printed, os.Stderr == captured)
	}
}

func TestOneRunsSchemaDoesNotReachAnother(t *testing.T) {
	const patch = `
resources: [web.yaml]
patches: [{patch: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: net},
  spec: {template: {spec: {containers: [{name: a, image: new}]}}}}"}]`
	var group sync.WaitGroup
	for range 2 {
		group.Go(func() {
			withSchema := files("web.yaml", deployment, "schema.json", `{"definitions": {}}`,
				"kustomization.yaml", patch+"\nopenapi: {path: schema.json}")
			if _, err := Build(withSchema, "."); err != nil {
				t.Error(err)
			}
			built, err := Build(files("web.yaml", deployment, "kustomization.yaml", patch), ".")
			if err != nil || !strings.Contains(string(built), "image: b") {
				t.Errorf("containers were not merged by name: %s, %v", built, err)
			}
		})
	}
	group.Wait()
}

func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		"resources: [map.yaml]", "transformers: ['{kind: List, items: [1]}']", "configMapGenerator: [{name: a, files: [k=v]}]",
		"- a",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, kustomization string) {
		err := withLock(func() error {
			all := newMemoryFS(files("kustomization.yaml", kustomization, "map.yaml", configMap))
			defer all.warnings.restore()
			return all.scan("/kustomization.yaml").Err()
		})
		if err != nil && !diag.IsInput(err) {
			t.Errorf("%v is not an error of wrong input", err)
		}
	})
}
