package kube_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// handMade has both addons under names and images of somebody's own choice.
const handMade = `
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: cloud, namespace: kube-system}
  spec:
    selector: {matchLabels: {app: cloud}}
    template:
      spec:
        containers:
        - name: main
          image: mirror.example:5000/renamed:v1.33.1@sha256:0123
          args: [--cloud-provider, vsphere, --cloud-config=/conf/cloud.yaml]
          volumeMounts: [{name: all, mountPath: /conf/}]
        volumes: [{name: all, projected: {sources: [{configMap: {name: cloud, items: [{key: vsphere.conf, path: cloud.yaml}]}}]}}]
- {apiVersion: v1, kind: ConfigMap, metadata: {name: cloud, namespace: kube-system}, data: {vsphere.conf: "global: {}"}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: disks, namespace: kube-system}
  spec:
    selector: {matchLabels: {app: disks}}
    template:
      metadata: {labels: {app: disks}}
      spec:
        containers:
        - name: main
          image: mirror.example/driver:v3.5.1
          env: [{name: VSPHERE_CSI_CONFIG, value: /etc/csi.conf}]
          volumeMounts: [{name: login, mountPath: /etc/csi.conf, subPath: file}]
        volumes: [{name: login, secret: {secretName: disks}}]
- {apiVersion: v1, kind: Secret, metadata: {name: disks, namespace: kube-system}, stringData: {file: "[Global]"}}
- apiVersion: v1
  kind: Pod
  metadata: {name: in-tree, namespace: kube-system}
  spec: {containers: [{name: main, image: "registry.k8s.io/kube-controller-manager:v1.29.4", args: [--cloud-provider=vsphere]}]}
`

func parse(t *testing.T, dump string) *kube.Snapshot {
	t.Helper()
	s, err := kube.ParseDump("dump.yaml", []byte(dump))
	must(t, err)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAddonsAndTheirFilesAreFoundUnderAnyName(t *testing.T) {
	s := parse(t, handMade)
	var got []string
	for _, addon := range append(s.Providers(), s.CSIWorkloads()...) {
		file, err := s.Config(addon)
		must(t, err)
		got = append(got, strings.Join([]string{addon.String(), addon.Tag(), addon.Selector(), file.String(), string(file.Data)}, " | "))
	}
	equal(t, got, []string{
		"DaemonSet kube-system/cloud | v1.33.1 | app=cloud | ConfigMap kube-system/cloud, key vsphere.conf | global: {}",
		"Deployment kube-system/disks | v3.5.1 | app=disks | Secret kube-system/disks, key file | [Global]",
	})
}

func TestAStatefulSetIsSeenThroughItsPods(t *testing.T) {
	const image = "gcr.io/cloud-provider-vsphere/csi/release/driver:v1.0.2"
	driver := parse(t, handMade+`- kind: Pod
  metadata: {name: old-0, namespace: kube-system, ownerReferences: [{kind: StatefulSet, name: old, controller: true}]}
  spec: {containers: [{name: main, image: "`+image+`"}]}
  status: {conditions: [{type: Ready, status: "True"}]}
`).CSIController()
	equal(t, append(driver.GoneImages(), driver.String()), []string{image, "Pod kube-system/old-0"})
}

func TestWhatADumpLacksIsUnknownRatherThanAbsent(t *testing.T) {
	s := parse(t, handMade)
	if s.Unread(kube.DaemonSets, kube.Pods) != nil || s.Unread(kube.Nodes) == nil {
		t.Errorf("workloads unread: %v; Nodes unread: %v", s.Unread(kube.DaemonSets, kube.Pods), s.Unread(kube.Nodes))
	}
	if _, err := s.NodeIDs(); !kube.IsNotInDump(err) || errors.Is(err, kube.ErrNotFound) {
		t.Errorf("NodeIDs gave %v", err)
	}
}

func TestDumpsInEveryFormOfKubectl(t *testing.T) {
	for name, dump := range map[string]string{
		"a typed list": `{"apiVersion":"v1","kind":"NodeList","items":[{"metadata":{"name":"w-2"}},{"metadata":{"name":"w-1"}}]}`,
		"JSON after JSON": `{"apiVersion":"v1","kind":"Node","metadata":{"name":"w-1"}}` +
			`{"apiVersion":"v1","kind":"Node","metadata":{"name":"w-2"}}`,
		"repeats and other": "kind: Node\nmetadata: {name: w-1}\n---\nkind: Node\nmetadata: {name: w-2}\n---\n" +
			"kind: Node\nmetadata: {name: w-1}\n---\napiVersion: longhorn.io/v1\nkind: Node\nmetadata: {name: w-3}\n",
	} {
		if s := parse(t, dump); len(s.Nodes) != 2 || s.Nodes[0].Name != "w-1" || s.Nodes[1].Name != "w-2" {
			t.Errorf("%s gave %d Nodes", name, len(s.Nodes))
		}
	}
}

func TestWrongDumpsAreNamedButNotQuoted(t *testing.T) {
	for dump, want := range map[string]string{
		"":                                    "is empty",
		"NAME   STATUS\nw-1    Ready\n":       "no Kubernetes object",
		"kind: Node\n":                        "without a name",
		"kind: List\nitems: []\nkind: List\n": "a repeated key",
		"kind: Secret\nmetadata: {name: a}\ndata: {password: Plain-Pass-1!}": "must be base64",
	} {
		_, err := kube.ParseDump("dump.yaml", []byte(dump))
		if !diag.IsInput(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "Plain-Pass") {
			t.Errorf("%q gave %v, want wrong input with %q", dump, err, want)
		}
	}
}

func TestPodsWithVolumesLeavesOutOnlyWhatIsKnownToBeHarmless(t *testing.T) {
	pod := func(name, claim, phase string) string {
		return "- {kind: Pod, metadata: {name: " + name + ", namespace: shop}, status: {phase: " + phase + "}, " +
			"spec: {nodeName: w-1, volumes: [{name: data, persistentVolumeClaim: {claimName: " + claim + "}}]}}\n"
	}
	s := parse(t, `
kind: List
items:
- {kind: PersistentVolume, metadata: {name: a}, spec: {claimRef: {namespace: shop, name: disk},
    csi: {driver: csi.vsphere.vmware.com, volumeHandle: fcd-1}}}
- {kind: PersistentVolume, metadata: {name: b}, spec: {claimRef: {namespace: shop, name: share}, nfs: {server: nas, path: /}}}
- {kind: PersistentVolume, metadata: {name: c}, spec: {claimRef: {namespace: shop, name: disk},
    nfs: {server: nas, path: /old}}, status: {phase: Failed}}
`+pod("db", "disk", "Running")+pod("done", "disk", "Succeeded")+pod("nfs", "share", "Running")+pod("unknown", "other", "Running"))
	var names []string
	for _, pod := range s.PodsWithVolumes("w-1") {
		names = append(names, pod.Name)
	}
	equal(t, names, []string{"db", "unknown"})
}

func TestMissingKubeconfigIsAWrongInput(t *testing.T) {
	if _, err := kube.Connect(filepath.Join(t.TempDir(), "none"), ""); !diag.IsInput(err) {
		t.Errorf("got %v", err)
	}
}

func FuzzParseDump(f *testing.F) {
	f.Add([]byte(handMade))
	f.Add([]byte(`{"kind":"NodeList","items":[{"metadata":{"name":"w-1"}}]}`))
	f.Add([]byte("kind: Lease\napiVersion: coordination.k8s.io/v1\nmetadata: {name: w-1}\nspec: {renewTime: 2026-01-02T03:04:05Z}\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := kube.ParseDump("dump.yaml", data)
		if err != nil {
			if !diag.IsInput(err) {
				t.Fatalf("%v is not reported as wrong input", err)
			}
			return
		}
		for _, addon := range append(s.Providers(), s.CSIWorkloads()...) {
			if file, err := s.Config(addon); err == nil && file.Namespace != addon.Namespace {
				t.Fatalf("%s reads %s", addon, file)
			}
		}
	})
}
