package kustomize

import (
	"slices"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func patches(t *testing.T, given ...bootstrap.Patch) []Patch {
	t.Helper()
	read, err := Patches(&bootstrap.Cluster{Patches: given})
	if err != nil {
		t.Fatal(err)
	}
	return read
}

func TestMatchReportsEachDocumentOfEachPatch(t *testing.T) {
	objects := files("kustomization.yaml", "resources: [map.yaml, web.yaml]", "map.yaml", configMap, "web.yaml", deployment)
	got, err := Match(objects, ".", patches(t,
		bootstrap.Patch{Patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: one, labels: {new: x}}}\n---\n" +
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: o.e}}"},
		bootstrap.Patch{Patch: "[{op: add, path: /data/c, value: d}]", Target: &bootstrap.PatchTarget{LabelSelector: "new=x"}},
		bootstrap.Patch{Patch: "spec: {replicas: 2}", Target: &bootstrap.PatchTarget{Kind: "Deployment", Namespace: "net"}},
		bootstrap.Patch{Patch: "spec: {replicas: 2}", Target: &bootstrap.PatchTarget{Kind: "Deployment", Namespace: "other"}},
	))
	if want := []bool{true, false, true, true, false}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}

	_, err = Match(objects, ".", patches(t,
		bootstrap.Patch{Patch: "[{op: remove, path: /absent}]", Target: &bootstrap.PatchTarget{Kind: "ConfigMap"}}))
	wantWrong(t, err, "patches[0]", "cannot be applied", "ConfigMap one")
}

func TestMalformedPatchesAreAllReported(t *testing.T) {
	_, err := Patches(&bootstrap.Cluster{Patches: []bootstrap.Patch{
		{Patch: "[{op: remove, path: /a}]"},
		{Patch: "spec: {}"},
		{Patch: "words"},
		{Patch: "# nothing"},
		{Patch: "a: b", Target: &bootstrap.PatchTarget{Name: "("}},
	}})
	wantWrong(t, err, "patches[0]: is a JSON patch without a target", "patches[1]: has neither a kind nor a target",
		"patches[2]: is neither a mapping nor a list", "patches[3]: is empty", "patches[4]: has a wrong target")
}

func nameless(t *testing.T) Config {
	t.Helper()
	configs, err := BuildConfigs(files("kustomization.yaml", "resources: [c.yaml]", "c.yaml", `apiVersion: example.com/v1
kind: Tool
server:
  mode: fast
  names: [a]
  extraArgs: [{name: keep, value: "1"}, {name: keep, value: "2"}, {name: set, value: old}]`), ".")
	if err != nil {
		t.Fatal(err)
	}
	return configs["Tool"]
}

func TestMergeJoinsArgumentsByNameAndKeepsRepeats(t *testing.T) {
	const start = `{"apiVersion":"example.com/v1","kind":"Tool","server":{"extraArgs":[`
	const kept = `{"name":"keep","value":"1"},{"name":"keep","value":"2"}`
	for patch, want := range map[string]string{
		`server: {mode: "false", names: [b]}`: kept +
			`,{"name":"set","value":"old"}],"mode":"false","names":["b"]}}`,
		`server: {extraArgs: [{name: set, value: x}, {name: set, value: z}]}`: kept +
			`,{"name":"set","value":"x"},{"name":"set","value":"z"}],"mode":"fast","names":["a"]}}`,
		`server: {mode: null, names: [], extraArgs: [{name: set, $patch: delete}]}`: kept + `],"names":[]}}`,
	} {
		merged, err := nameless(t).Merge([]byte(patch))
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := merged.JSON(); string(got) != start+want {
			t.Errorf("%s:\n got %s\nwant %s", patch, got, start+want)
		}
	}
}

func TestOnlyATargetWithKindOrGroupSelectsANamelessDocument(t *testing.T) {
	for target, want := range map[bootstrap.PatchTarget]bool{
		{Kind: "Tool"}: true, {Group: "example.com"}: true, {Kind: "Tool|Other", Name: "work.*"}: true,
		{}: false, {Name: "workers"}: false, {Kind: "Tool", Name: "other"}: false, {Kind: "Tool", LabelSelector: "a=b"}: false,
	} {
		_, got, err := nameless(t).Patch(patches(t, bootstrap.Patch{Patch: "a: b", Target: &target})[0], "workers")
		if err != nil || got != want {
			t.Errorf("%+v: matched is %t, %v; want %t", target, got, err, want)
		}
	}
}

func TestANamelessDocumentKeepsItsKind(t *testing.T) {
	for _, text := range []string{
		"$patch: delete",
		"[{op: replace, path: /kind, value: Other}]",
		"[{op: add, path: /metadata, value: {name: a}}]",
	} {
		_, _, err := nameless(t).Patch(patches(t, bootstrap.Patch{Patch: text, Target: &bootstrap.PatchTarget{Kind: "Tool"}})[0], "workers")
		wantWrong(t, err, "patches[0]: cannot be applied: Tool workers")
	}
}

func FuzzPatches(f *testing.F) {
	for _, seed := range []string{
		"kind: Tool\nserver: {extraArgs: [1, {name: a}]}", "[{op: add}]", "kind: Tool\nmetadata: 1", "kind: [a]",
		"kind: Tool\nserver: [a]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		read, err := Patches(&bootstrap.Cluster{Patches: []bootstrap.Patch{{Patch: text, Target: &bootstrap.PatchTarget{Kind: "Tool"}}}})
		if err == nil {
			_, _, err = nameless(t).Patch(read[0], "workers")
		}
		if err != nil {
			wantWrong(t, err, "patches[0]")
		}
	})
}
