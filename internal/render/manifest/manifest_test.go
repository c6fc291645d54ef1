package manifest_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

const stream = `apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: report, namespace: shop}
    spec:
      jobTemplate:
        spec:
          template:
            spec:
              initContainers: [{name: wait, image: busybox}]
              containers: [{name: main, image: "report:1", comand: [run]}]
---
apiVersion: policy/v1beta1
kind: PodDisruptionBudget
metadata: {name: old}
`

func TestListsAreOpenedAndFaultsPlaced(t *testing.T) {
	objects, err := manifest.Parse("shop.yaml", []byte(stream))
	if err != nil || len(objects) != 3 {
		t.Fatalf("got %d objects and %v", len(objects), err)
	}
	if images := slices.Sorted(slices.Values(objects[1].Images())); !slices.Equal(images, []string{"busybox", "report:1"}) {
		t.Errorf("images %q", images)
	}
	for i, want := range [][]string{nil, {"shop.yaml:14", "CronJob shop/report", "comand"}, {"left Kubernetes in 1.25"}} {
		err := objects[i].Check(34).Err()
		if (err == nil) != (want == nil) || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(err.Error(), text) }) {
			t.Errorf("%s gave %v, want %q", objects[i].ID(), err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(stream))
	f.Add([]byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"on":"010"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		objects, err := manifest.Parse("in.yaml", text)
		if err != nil {
			if !diag.IsInput(err) {
				t.Fatalf("%v is not reported as wrong input", err)
			}
			return
		}
		encoded, err := manifest.Encode(objects...)
		if err != nil {
			return
		}
		again, err := manifest.Parse("out.yaml", encoded)
		if err != nil {
			t.Fatalf("%v in\n%s", err, encoded)
		}
		if twice, _ := manifest.Encode(again...); !bytes.Equal(twice, encoded) {
			t.Fatalf("\n%s\nwas read back as\n%s", encoded, twice)
		}
	})
}
