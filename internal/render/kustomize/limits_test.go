package kustomize

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const thing = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: one}\nspec: {text: a-b, list: [{a: b}]}\n"

// repeated fills a pattern with each number up to count, and the next one.
func repeated(count int, pattern, separator string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = strings.NewReplacer("THIS", fmt.Sprint(i), "NEXT", fmt.Sprint(i+1)).Replace(pattern)
	}
	return strings.Join(parts, separator)
}

func TestPatchesOfTheClusterCannotMultiplyADocument(t *testing.T) {
	const selfCopy = "- {op: copy, from: /spec, path: /spec/cTHIS}"
	target := &bootstrap.PatchTarget{Kind: "Thing"}
	var oneEach []bootstrap.Patch
	for line := range strings.Lines(repeated(30, selfCopy, "\n")) {
		oneEach = append(oneEach, bootstrap.Patch{Patch: line, Target: target})
	}
	for _, given := range [][]bootstrap.Patch{
		{{Patch: repeated(30, selfCopy, "\n"), Target: target}},
		{{Patch: repeated(30, "- {op: copy, from: '', path: /cTHIS}", "\n"), Target: target}},
		{{Patch: repeated(30, "- {op: copy, from: /spec, path: /aside}\n- {op: move, from: /aside, path: /spec/cTHIS}", "\n"), Target: target}},
		oneEach,
	} {
		_, err := Patches(&bootstrap.Cluster{Patches: given})
		wantWrong(t, err, "patches[", "limit of 256 copies")
	}

	large := files("kustomization.yaml", "resources: [thing.yaml]", "thing.yaml", thing+"large: "+strings.Repeat("x", 600<<10))
	_, err := Match(large, ".", patches(t,
		bootstrap.Patch{Patch: repeated(30, "- {op: copy, from: /large, path: /cTHIS}", "\n"), Target: target}))
	wantWrong(t, err, "patches[0]", "copies more than the limit of 1 MiB")

	wide := bootstrap.Patch{Patch: "metadata: {annotations: {a: " + strings.Repeat("x", 200<<10) + "}}", Target: &bootstrap.PatchTarget{}}
	_, err = Match(manyObjects(""), ".", patches(t, wide))
	wantWrong(t, err, "patches[0]", "add more than the limit of 8 MiB")
}

func TestAKustomizationCannotMultiplyItsInput(t *testing.T) {
	const (
		selfCopy = "{op: copy, from: /spec, path: /spec/cTHIS}"
		plugin   = "apiVersion: builtin, metadata: {name: p}, kind: "
	)
	copies, megabyte := repeated(30, "- "+selfCopy, "\n"), strings.Repeat("x", 1<<20)
	intoItself := "{source: {kind: Thing, fieldPath: spec}, targets: [{select: {kind: Thing}, options: {create: true}, fieldPaths: [%s]}]}"
	for name, c := range map[string]struct{ kustomization, says string }{
		"a patch":   {"patches: [{target: {kind: Thing}, path: copies.yaml}]", "limit of 256 copies"},
		"old style": {"patchesJson6902: [{target: {name: one}, path: copies.yaml}]", "limit of 256 copies"},
		"patches":   {"patches:\n" + repeated(30, "- {target: {kind: Thing}, patch: '- "+selfCopy+"'}", "\n"), "limit of 256 copies"},
		"a plugin":  {"transformers: ['{" + plugin + "PatchTransformer, target: {name: one}, path: copies.yaml}']", "limit of 256 copies"},
		"layers":    {"components: [layer-0]", "limit of 256 copies"},
		"replacements": {
			"replacements:\n" + repeated(30, "- "+fmt.Sprintf(intoItself, "spec.cTHIS"), "\n"), "limit of 256 copies"},
		"one replacement": {
			"replacements:\n- " + fmt.Sprintf(intoItself, repeated(30, "spec.cTHIS", ", ")), "limit of 256 copies"},
		"a text": {"replacements:\n" + repeated(40, "- {source: {fieldPath: spec.text}, targets: "+
			"[{select: {kind: Thing}, options: {delimiter: '-', index: -1}, fieldPaths: [spec.text]}]}", "\n"), "limit of 256 copies"},
		"a long list, copied often": {"patches:\n" + repeated(60, "- {target: {name: one}, patch: '- {op: copy, from: /long, path: /cTHIS}'}",
			"\n"), "limit of 1000000 values"},
		"a long list, put in many places": {"replacements: [{source: {kind: Thing, fieldPath: long}, targets: " +
			"[{select: {kind: Thing}, options: {create: true}, fieldPaths: [" + repeated(60, "cTHIS", ", ") + "]}]}]", "limit of 1000000 values"},
		"folders":    {"components: [twice-0]", "limit of 1000 times"},
		"generators": {"configMapGenerator:\n" + repeated(100, "- {name: mTHIS, files: [large]}", "\n"), "limit of 64 MiB"},
		"annotations": {"configMapGenerator:\n" + repeated(100, "- {name: mTHIS}", "\n") + "\ncommonAnnotations: {a: " + megabyte + "}",
			"limit of 64 MiB"},
		"a generated text": {"configMapGenerator: [{name: m, files: [large]}]\nreplacements: [{source: {name: m, fieldPath: data.large}, " +
			"targets: [{select: {kind: Thing}, options: {create: true}, fieldPaths: [" + repeated(70, "cTHIS", ", ") + "]}]}]",
			"objects are larger than the limit of 64 MiB"},
		"a var": {"vars: [{name: V, objref: {kind: Thing, name: one}, fieldref: {fieldpath: long}}]", "limit of 64 MiB"},
		"nesting in a plugin": {"transformers: ['{" + plugin + "PatchTransformer, patch: \"" + strings.Repeat("[", 300) +
			strings.Repeat("]", 300) + "\"}']", "limit of 200 levels"},
	} {
		t.Run(name, func(t *testing.T) {
			all := files("kustomization.yaml", "resources: [thing.yaml]\n"+c.kustomization,
				"thing.yaml", thing+"long: ["+strings.Repeat("0,", 20_000)+"]\nuses: "+strings.Repeat("$(V)", 1000),
				"copies.yaml", copies, "large", megabyte,
				"layer-30/kustomization.yaml", "{kind: Component, namePrefix: a}", "twice-30/kustomization.yaml", "{kind: Component, namePrefix: a}")
			for i := range 30 {
				all[fmt.Sprintf("layer-%d/kustomization.yaml", i)] = fmt.Appendf(nil,
					"{kind: Component, components: [../layer-%d], patches: [{target: {kind: Thing}, patch: '- %s'}]}",
					i+1, strings.ReplaceAll(selfCopy, "THIS", fmt.Sprint(i)))
				all[fmt.Sprintf("twice-%d/kustomization.yaml", i)] = fmt.Appendf(nil,
					"{kind: Component, components: [../twice-%d, ../twice-%[1]d]}", i+1)
			}
			_, err := Build(all, ".")
			wantWrong(t, err, c.says)
		})
	}
}

func TestOrdinaryCopiesAndReplacementsPass(t *testing.T) {
	built, err := Build(files("thing.yaml", thing, "map.yaml", configMap, "kustomization.yaml", `
resources: [thing.yaml, map.yaml]
patches:
- target: {kind: Thing}
  patch: |
`+repeated(40, "    - {op: copy, from: /spec/list/0, path: /spec/list/-}\n    - {op: copy, from: /spec/text, path: /spec/tTHIS}", "\n")+`
replacements:
`+repeated(39, "- {source: {kind: Thing, fieldPath: spec.tTHIS}, targets: [{select: {kind: Thing}, fieldPaths: [spec.tNEXT]}]}", "\n")+"\n"+
		repeated(40, "- {source: {kind: Thing}, targets: [{select: {kind: ConfigMap}, options: {delimiter: /, index: THIS}, "+
			"fieldPaths: [data.a]}]}", "\n")), ".")
	if err != nil || strings.Count(string(built), "- a: b") != 41 || !strings.Contains(string(built), "a: one/one/") {
		t.Errorf("got %v and\n%s", err, built)
	}
}
