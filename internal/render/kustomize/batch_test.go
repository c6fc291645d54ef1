package kustomize

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// manyObjects has objects that refer to others far away in the file, and to those of a base, which refers back.
func manyObjects(more string) Files {
	var objects []string
	for i := range 70 {
		objects = append(objects,
			fmt.Sprintf("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: sa-%d, namespace: %s}\n", i, []string{"net", "net-2"}[i%2]),
			fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: map-%d, namespace: net}\ndata: {a: \"1\", day: 2026-01-01}\n", i),
			fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: app-%d, namespace: net}
spec: {template: {spec: {containers: [{name: a, image: a}], volumes: [{name: v, configMap: {name: map-%d}}]}}}
`, i, 69-i))
	}
	objects = append(objects, "# nothing\n", namespace,
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: all},"+
			" subjects: [{kind: ServiceAccount, name: sa-0}, {kind: ServiceAccount, name: of-base}]}\n",
		"{apiVersion: example.com/v1, kind: Thing, metadata: {name: z}}\n",
		"{apiVersion: example.com/v1, kind: Thing, metadata: {name: a, namespace: net}}\n",
		"{apiVersion: v1, kind: Secret, metadata: {name: local, annotations: {config.kubernetes.io/local-config: 'true'}}}\n",
		"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: last}}")
	return files(
		"kustomization.yaml", "resources: [base, objects.yaml]\n"+more, "objects.yaml", strings.Join(objects, "---\n"),
		"base/kustomization.yaml", "resources: [base.yaml]\nnamespace: net",
		"base/base.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: of-base}}\n---\n"+
			"{apiVersion: v1, kind: Pod, metadata: {name: of-base}, spec: {serviceAccountName: sa-68}}",
	)
}

func TestBatchesGiveTheBytesOfOneRun(t *testing.T) {
	rename := func(name string) string {
		return fmt.Sprintf("{target: {name: %s}, patch: '- {op: replace, path: /metadata/name, value: new-%[1]s}'}", name)
	}
	for _, c := range []struct{ more, want string }{
		{"", "name: sa-69"},
		{"labels: [{pairs: {a: b}, includeSelectors: true}]\ncommonAnnotations: {c: d}", "c: d"},
		{"namespace: other", "name: sa-0\n  namespace: other\n- kind"},
		{"images: [{name: a, newName: mirror.example/a}]", "image: mirror.example/a"},
		{"patches: [" + rename("map-0") + "]", "configMap:\n          name: new-map-0"},
		{"patches: [" + rename("sa-68") + "]", "serviceAccountName: new-sa-68"},
		{"patches: [{target: {kind: ServiceAccount}, patch: '- {op: add, path: /metadata/annotations, value: {a: b}}'}]",
			"name: sa-0\n  namespace: net\n- kind"},
		{"patches: [{target: {kind: ConfigMap}, patch: '{kind: ConfigMap, metadata: {name: any}, data: {a: 2}}'}]", "a: "},
		{"patches: [{target: {name: 'sa-1.*'}, patch: '{kind: Any, metadata: {name: any}, $patch: delete}'}]", "name: sa-2\n"},
		{"patches: [" + rename("map-3") +
			", {target: {name: app-69}, patch: '- {op: add, path: /spec/template/spec/volumes/-, value: {name: w, configMap: {name: map-3}}}'}]",
			"name: new-map-3\n        name: w"},
	} {
		t.Run(c.more, func(t *testing.T) {
			all := manyObjects(c.more)
			if strings.HasPrefix(c.more, "namespace") {
				all["kustomization.yaml"] = []byte("resources: [objects.yaml]\n" + c.more)
			}
			var want []byte
			err := withLock(func() error {
				if _, ok, err := split(newMemoryFS(all), ".").build(); !ok || err != nil {
					return fmt.Errorf("it was not built in batches: %w", err)
				}
				objects, err := run(newMemoryFS(all), ".")
				if err == nil {
					want, err = objects.AsYaml()
				}
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
			got, err := Build(all, ".")
			if diff := cmp.Diff(string(want), string(got)); err != nil || diff != "" || !strings.Contains(string(got), c.want) {
				t.Errorf("got %v, want %q in the result (-one run +batches):\n%s", err, c.want, diff)
			}
		})
	}
}

func TestBatchesRefuseTwoObjectsOfOneName(t *testing.T) {
	all := manyObjects("patches: [{target: {name: map-69}, patch: '- {op: replace, path: /metadata/name, value: map-0}'}]")
	_, err := Build(all, ".")
	wantWrong(t, err, "already registered id", "map-0")

	all = manyObjects("")
	all["objects.yaml"] = append([]byte(namespace+"---\n"), all["objects.yaml"]...)
	_, err = Build(all, ".")
	wantWrong(t, err, "already registered id", "Namespace")
}

func TestAPatchFindsAnObjectInAnyBatch(t *testing.T) {
	var given []bootstrap.Patch
	for _, name := range []string{"sa-0", "last", "of-base", "absent"} {
		given = append(given, bootstrap.Patch{Patch: "metadata: {labels: {a: b}}", Target: &bootstrap.PatchTarget{Name: name}})
	}
	got, err := Match(manyObjects(""), ".", patches(t, given...))
	if want := []bool{true, true, true, false}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

// Allocations stand in for time, which a busy machine would blur.
func TestTenTimesTheObjectsCostAboutTenTimesAsMuch(t *testing.T) {
	cost := func(count int) float64 {
		var objects strings.Builder
		for i := range count {
			fmt.Fprintf(&objects, "---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: sa-%d}\n", i)
		}
		all := files("objects.yaml", objects.String(), "kustomization.yaml",
			"resources: [objects.yaml]\npatches: [{target: {kind: ServiceAccount}, patch: '- {op: add, path: /secrets, value: []}'}]")
		return testing.AllocsPerRun(1, func() {
			if _, err := Build(all, "."); err != nil {
				t.Error(err)
			}
		})
	}
	if ratio := cost(1500) / cost(150); ratio > 13 {
		t.Errorf("it allocates %.0f times as often", ratio)
	}
}
