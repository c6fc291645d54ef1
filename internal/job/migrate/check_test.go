package migrate

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestCheckStopsWhatWouldLoseSomething(t *testing.T) {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "data"}}
	volume.Spec.VsphereVolume = &corev1.VsphereVirtualDiskVolumeSource{VolumePath: "[ds1] kubevols/data.vmdk"}
	for _, c := range []struct {
		name, config string
		worker       func(*corev1.Node)
		other        runtime.Object
		want         string
	}{
		{name: "a Node without a provider ID"},
		{
			name:   "the right ID in upper case",
			worker: func(n *corev1.Node) { n.Spec.ProviderID = "vsphere://42010203-0405-0607-0809-0A0B0C0D0E02" },
		},
		{name: "another VM's ID", worker: func(n *corev1.Node) { n.Spec.ProviderID = controlPlaneID }, want: "error provider-id-wrong w-1"},
		{
			name:   "a Node on a namesake",
			worker: func(n *corev1.Node) { n.Status.NodeInfo.SystemUUID = "42ffffff-0405-0607-0809-0a0b0c0d0e02" },
			want:   "error provider-id-wrong w-1",
		},
		{
			name:   "an address that would move",
			worker: func(n *corev1.Node) { n.Status.Addresses[0].Address = "198.51.100.21" },
			want:   "error address-disagrees w-1",
		},
		{name: "an ExternalIP that would go", worker: func(n *corev1.Node) {
			n.Status.Addresses = append(n.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "203.0.113.21"})
		}, want: "warning address-disagrees w-1"},
		{name: "a Node that is not Ready", worker: func(n *corev1.Node) { n.Status.Conditions = nil }, want: "error node-unready w-1"},
		{name: "the same zone", worker: func(n *corev1.Node) { n.Labels[corev1.LabelTopologyZone] = "zone-a" }},
		{name: "another zone", worker: func(n *corev1.Node) { n.Labels[corev1.LabelTopologyZone] = "rack-7" }, want: "error zone-disagrees w-1"},
		{name: "a Node without a VM", other: readyNode("metal-1", "192.0.2.99"), want: "error node-outside-scope metal-1"},
		{name: "an in-tree volume and no CSI", other: volume, want: "error in-tree-volumes data"},
		{name: "another release", config: strings.Replace(plainConfig, "1.34", "1.35", 1), want: "error version-skew kubernetesVersion"},
		{
			name:   "another cloud",
			config: plainConfig + "controllerManager: {extraArgs: [{name: cloud-provider, value: gce}]}",
			want:   "error migrate-unsafe --cloud-provider",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan, worker := minimalPlan(t), readyNode("w-1", "192.0.2.21")
			plan.Nodes[1].Zone = bootstrap.Zone{Region: "north", Zone: "zone-a"}
			objects := []runtime.Object{readyNode("cp-1", "192.0.2.11"), worker}
			if c.worker != nil {
				c.worker(worker)
			}
			if c.other != nil {
				objects = append(objects, c.other)
			}
			if c.config == "" {
				c.config = plainConfig
			}
			client, _ := cluster(c.config, "", objects...)
			findings, err := Check(plan, read(t, client))
			must(t, err)
			expectFindings(t, findings, c.want)
		})
	}
}

// expiring is a context whose time is up when the test says so.
type expiring struct{ context.Context }

func (e expiring) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestInTreeVolumesWaitForTheDriverThatTheAddonsBring(t *testing.T) {
	plan := minimalPlan(t)
	plan.Cluster.CSI = &bootstrap.CSI{}
	before := &kube.Snapshot{StorageClasses: []storagev1.StorageClass{
		{ObjectMeta: metav1.ObjectMeta{Name: "thin"}, Provisioner: "kubernetes.io/vsphere-volume"},
	}}
	expectFindings(t, checkVolumes(plan.Cluster, before), "warning in-tree-volumes thin")

	for readyPods, want := range []string{"error in-tree-volumes thin", ""} {
		ctx, expire := context.WithCancel(t.Context())
		defer expire()
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) > 2 { // the time is up after one look at both kinds
				expire()
			}
			w.Header().Set("Content-Type", "application/json")
			if path.Base(r.URL.Path) != "deployments" {
				fmt.Fprint(w, `{"kind": "CSINodeList", "apiVersion": "storage.k8s.io/v1", "items": []}`)
				return
			}
			fmt.Fprintf(w, `{"kind": "DeploymentList", "apiVersion": "apps/v1", "items": [{
				"metadata": {"name": "vsphere-csi-controller"}, "status": {"replicas": 1, "readyReplicas": %d},
				"spec": {"template": {"spec": {"containers": [
					{"name": "vsphere-csi-controller", "image": "registry.k8s.io/csi-vsphere/driver:v3.7.3"}]}}}}]}`, readyPods)
		}))
		t.Cleanup(server.Close)
		client, err := kube.ForConfig(&rest.Config{Host: server.URL})
		must(t, err)
		findings, err := Cluster{Client: client, Gate: &change.Gate{}, Plan: plan}.AwaitVolumes(expiring{ctx}, before)
		must(t, err)
		expectFindings(t, findings, want)
	}
}

func TestCheckDoesNotTakeUnreadVolumesForNone(t *testing.T) {
	objects, err := kube.ParseDump("dump", []byte("kind: List\n"+
		"items: [{apiVersion: v1, kind: Node, metadata: {name: cp-1}}, {apiVersion: v1, kind: Pod, metadata: {name: a}}]"))
	must(t, err)
	if _, err := Check(minimalPlan(t), objects); err == nil || !strings.Contains(err.Error(), "PersistentVolume") {
		t.Errorf("the error is %v", err)
	}
}

func TestReleasesBefore129AreRefused(t *testing.T) {
	expectFindings(t, CheckRelease(&bootstrap.Cluster{KubernetesVersion: "v1.28.15"}), "error version-skew kubernetesVersion")
	expectFindings(t, CheckRelease(&bootstrap.Cluster{KubernetesVersion: "v1.29.0"}), "")
}
