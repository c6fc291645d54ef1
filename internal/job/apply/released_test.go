package apply_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/apply"
)

const (
	installedPath = "/api/v1/namespaces/kubeadm-vsphere/configmaps/installed"
	// The value of kubeadm-vsphere.dev/write is random.
	installedOfFormat1 = `
apiVersion: v1
kind: ConfigMap
metadata:
  annotations: {kubeadm-vsphere.dev/format: "1", kubeadm-vsphere.dev/write: 5RZ3JXQ4ULN7T2WHKCEB6MAYDG}
  name: installed
  namespace: kubeadm-vsphere
  resourceVersion: "1"
data:
  installed.yaml: |
    nodes:
    - marks:
        labels:
          tier: batch
        taints:
        - effect: NoSchedule
          key: dedicated
          value: batch
      names:
      - w-1
    objects:
    - kind: ConfigMap
      name: extra
      namespace: default
    - group: rbac.authorization.k8s.io
      kind: ClusterRole
      name: reader
`
	// These are the user's manifests as they were created.
	extraPath     = "/api/v1/namespaces/default/configmaps/extra"
	readerPath    = "/apis/rbac.authorization.k8s.io/v1/clusterroles/reader"
	createdByTool = "annotations: {kubeadm-vsphere.dev/created-by: kubeadm-vsphere}"
	createdExtra  = "{apiVersion: v1, kind: ConfigMap, metadata: {name: extra, namespace: default, " + createdByTool + "}}"
	createdReader = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader, " + createdByTool + "}}"

	// This is a Secret whose reader has yet to be restarted.
	loginPath            = "/api/v1/namespaces/kubeadm-vsphere/secrets/vsphere-cloud-secret"
	loginAwaitingRestart = `{apiVersion: v1, kind: Secret, metadata: {name: vsphere-cloud-secret, namespace: kubeadm-vsphere,
  annotations: {kubeadm-vsphere.dev/restart-pending: "true"}}}`

	builtInProvider = `{apiVersion: apps/v1, kind: DaemonSetList, items: [{
  metadata: {name: vsphere-cloud-controller-manager, namespace: kube-system, labels: {app.kubernetes.io/managed-by: kubeadm-vsphere}},
  spec: {selector: {matchLabels: {name: vsphere-cloud-controller-manager}}}}]}`
)

// pathStore is a stand-in API server that keeps YAML by URL path. It takes every patch for a whole object, and refuses to delete.
type pathStore struct {
	mutex   sync.Mutex
	objects map[string]string
}

func (s *pathStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodGet && s.objects[r.URL.Path] != "" {
		answer, _ := yaml.YAMLToJSON([]byte(s.objects[r.URL.Path]))
		_, _ = w.Write(answer)
		return
	}
	var object unstructured.Unstructured
	body, _ := io.ReadAll(r.Body)
	if r.Method == http.MethodDelete || object.UnmarshalJSON(body) != nil {
		http.NotFound(w, r)
		return
	}
	object.SetResourceVersion("1")
	answer, _ := json.Marshal(&object)
	if r.Method == http.MethodPost {
		s.objects[path.Join(r.URL.Path, object.GetName())] = string(answer)
	} else if !r.URL.Query().Has("dryRun") {
		s.objects[r.URL.Path] = string(answer)
	}
	_, _ = w.Write(answer)
}

// startPathStore serves what kubeadm and the Secret of the example cluster "lab" leave behind, and more.
func startPathStore(t *testing.T, more map[string]string) (*pathStore, *kube.Client) {
	const rbac = "{groupVersion: rbac.authorization.k8s.io/v1, version: v1}"
	store := &pathStore{objects: map[string]string{
		"/version": "{gitVersion: v1.34.3}",
		"/api":     "{kind: APIVersions, versions: [v1]}",
		"/apis":    "{kind: APIGroupList, groups: [{name: rbac.authorization.k8s.io, versions: [" + rbac + "]}]}",
		"/api/v1": `{kind: APIResourceList, groupVersion: v1, resources: [
			{name: namespaces, kind: Namespace}, {name: configmaps, kind: ConfigMap, namespaced: true}]}`,
		"/apis/rbac.authorization.k8s.io/v1": `{kind: APIResourceList, groupVersion: rbac.authorization.k8s.io/v1, resources: [
			{name: clusterroles, kind: ClusterRole}]}`,

		"/api/v1/nodes":                             "{apiVersion: v1, kind: NodeList}",
		"/api/v1/pods":                              "{apiVersion: v1, kind: PodList}",
		"/api/v1/persistentvolumes":                 "{apiVersion: v1, kind: PersistentVolumeList}",
		"/apis/apps/v1/daemonsets":                  "{apiVersion: apps/v1, kind: DaemonSetList}",
		"/apis/apps/v1/deployments":                 "{apiVersion: apps/v1, kind: DeploymentList}",
		"/apis/storage.k8s.io/v1/volumeattachments": "{apiVersion: storage.k8s.io/v1, kind: VolumeAttachmentList}",

		"/api/v1/namespaces/kube-system/configmaps/kubeadm-config": `{apiVersion: v1, kind: ConfigMap,
			metadata: {name: kubeadm-config, namespace: kube-system},
			data: {ClusterConfiguration: "{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration,
				clusterName: lab, controlPlaneEndpoint: '192.0.2.11:6443'}"}}`,
		"/api/v1/namespaces/kubeadm-vsphere": "{apiVersion: v1, kind: Namespace, metadata: {name: kubeadm-vsphere}}",

		loginPath: "{apiVersion: v1, kind: Secret, metadata: {name: vsphere-cloud-secret, namespace: kubeadm-vsphere}}",
	}}
	maps.Copy(store.objects, more)
	server := httptest.NewServer(store)
	t.Cleanup(server.Close)
	client, err := kube.ForConfig(&rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
	if err != nil {
		t.Fatal(err)
	}
	return store, client
}

// expectStored compares an object's annotations and, for a ConfigMap, its data with a sample's.
func (s *pathStore) expectStored(t *testing.T, path, sample string) {
	t.Helper()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	format := func(text string) (stored corev1.ConfigMap) {
		var object corev1.ConfigMap
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
		if object.Annotations["kubeadm-vsphere.dev/write"] != "" {
			object.Annotations["kubeadm-vsphere.dev/write"] = "random"
		}
		if object.Kind == "ConfigMap" {
			stored.Data = object.Data
		}
		stored.Annotations = object.Annotations
		return stored
	}
	if diff := cmp.Diff(format(sample), format(s.objects[path])); diff != "" {
		t.Errorf("%s (-want +got):\n%s", path, diff)
	}
}

func releasedPlan(t *testing.T) *bootstrap.Plan {
	cluster, err := bootstrap.Load("../../../examples/minimal/cluster.yaml")
	if err != nil {
		t.Fatal(err)
	}
	topology, err := bootstrap.LoadTopology("../../../examples/minimal/topology.yaml", cluster)
	if err != nil {
		t.Fatal(err)
	}
	plan, _ := bootstrap.NewPlan(cluster, topology)
	return plan
}

func differenceFor(t *testing.T, client *kube.Client, request apply.Request) *apply.Difference {
	t.Helper()
	difference, err := apply.Compare(t.Context(), client, request)
	if err != nil {
		t.Fatal(err)
	}
	return difference
}

func expectChangesFor(t *testing.T, client *kube.Client, request apply.Request, want ...string) {
	t.Helper()
	var got []string
	for _, c := range differenceFor(t, client, request).Changes() {
		got = append(got, fmt.Sprintf("%s\n%s", c, c.Diff))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the changes are %q, want %q", got, want)
	}
}

func TestAllThatARecordOfFormat1ListsIsTakenOutAgain(t *testing.T) {
	_, client := startPathStore(t, map[string]string{
		installedPath: installedOfFormat1, extraPath: createdExtra, readerPath: createdReader,
		"/api/v1/nodes": `{apiVersion: v1, kind: NodeList, items: [{metadata: {name: w-1, labels: {tier: batch, team: a}}, spec: {
			providerID: "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02",
			taints: [{key: dedicated, value: batch, effect: NoSchedule}, {key: other, effect: NoSchedule}]}}]}`,
		"/api/v1/namespaces/kubeadm-vsphere/configmaps/vsphere-nodes": `{apiVersion: v1, kind: ConfigMap,
			metadata: {name: vsphere-nodes, namespace: kubeadm-vsphere},
			data: {cp-1: "vsphere://42010203-0405-0607-0809-0a0b0c0d0e01", w-1: "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02"}}`,
	})
	expectChangesFor(t, client, apply.Request{Plan: releasedPlan(t), Addons: []byte{}, Nodes: true},
		"delete ClusterRole reader\n",
		"delete ConfigMap default/extra\n",
		"update Node w-1\n-label tier=batch\n-taint dedicated=batch:NoSchedule\n")
}

// The first release refuses a record with any key that it does not know.
func TestTheRecordIsWrittenInFormat1(t *testing.T) {
	store, client := startPathStore(t, nil)
	plan := releasedPlan(t)
	workers := plan.Cluster.Pool("workers")
	workers.Labels = map[string]string{"tier": "batch"}
	workers.Taints = []bootstrap.Taint{{Key: "dedicated", Value: "batch", Effect: "NoSchedule"}}
	const manifests = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra}\n---\n" +
		"apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: reader}\n"
	request := apply.Request{Plan: plan, Addons: []byte(manifests), Nodes: true}
	if err := differenceFor(t, client, request).Make(t.Context(), &change.Gate{}); err != nil {
		t.Fatal(err)
	}
	store.expectStored(t, installedPath, installedOfFormat1)
	store.expectStored(t, extraPath, createdExtra)
	store.expectStored(t, readerPath, createdReader)
}

func TestAReleasedNoteOfAPendingRestartIsActedOn(t *testing.T) {
	_, client := startPathStore(t, map[string]string{loginPath: loginAwaitingRestart, "/apis/apps/v1/daemonsets": builtInProvider})
	expectChangesFor(t, client, apply.Request{Plan: releasedPlan(t)}, "restart DaemonSet kube-system/vsphere-cloud-controller-manager\n")
}

func TestAPendingRestartIsNotedAsReleased(t *testing.T) {
	store, client := startPathStore(t, map[string]string{"/apis/apps/v1/daemonsets": builtInProvider})
	login := corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kubeadm-vsphere", Name: "vsphere-cloud-secret"},
		Data:       map[string][]byte{"vc.example.com.username": []byte("k8s"), "vc.example.com.password": []byte("next")},
	}
	request := apply.Request{Plan: releasedPlan(t), Secrets: []corev1.Secret{login}}
	if err := differenceFor(t, client, request).Make(t.Context(), &change.Gate{}); err == nil {
		t.Fatal("the restart succeeds, although no pod can be deleted")
	}
	store.expectStored(t, loginPath, loginAwaitingRestart)
}
