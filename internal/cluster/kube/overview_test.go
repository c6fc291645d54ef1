package kube_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// servePods starts a stand-in API server that has these pods and no workload, and forbids the list of StatefulSets.
func servePods(t *testing.T, pods []corev1.Pod) *kube.Client {
	standIn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch path.Base(r.URL.Path) {
		case "pods":
			_ = json.NewEncoder(w).Encode(corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: pods})
		case "deployments":
			_, _ = fmt.Fprint(w, `{"apiVersion": "apps/v1", "kind": "DeploymentList"}`)
		case "daemonsets":
			_, _ = fmt.Fprint(w, `{"apiVersion": "apps/v1", "kind": "DaemonSetList"}`)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(standIn.Close)
	client, err := kube.ForConfig(&rest.Config{Host: standIn.URL})
	must(t, err)
	return client
}

func TestAnOverviewLacksOnlyTheReplicasOfApplications(t *testing.T) {
	var pods []corev1.Pod
	for name, edit := range map[string]func(*corev1.Pod){
		"replica":  func(p *corev1.Pod) { p.Status.PodIP = "10.244.0.2" },
		"waiting":  func(p *corev1.Pod) { p.Status.Phase = corev1.PodPending },
		"alone":    func(p *corev1.Pod) { p.OwnerReferences, p.Status.PodIP = nil, "10.244.0.3" },
		"daemon":   func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "DaemonSet" },
		"job":      func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "Job" },
		"stateful": func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "StatefulSet" },
		"system":   func(p *corev1.Pod) { p.Namespace = "kube-system" },
		"on-host":  func(p *corev1.Pod) { p.Spec.HostNetwork, p.Status.PodIP = true, "192.0.2.21" },
		"dns":      func(p *corev1.Pod) { p.Labels = map[string]string{"k8s-app": "kube-dns"} },
		"driver":   func(p *corev1.Pod) { p.Spec.Containers[0].Image = "csi-vsphere/driver" },
		"claim": func(p *corev1.Pod) {
			p.Spec.Volumes[0].PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{}
		},
		"ephemeral": func(p *corev1.Pod) { p.Spec.Volumes[0].Ephemeral = &corev1.EphemeralVolumeSource{} },
		"in-tree":   func(p *corev1.Pod) { p.Spec.Volumes[0].VsphereVolume = &corev1.VsphereVirtualDiskVolumeSource{} },
	} {
		pod := corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, Namespace: "shop", OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}},
			},
			Spec:   corev1.PodSpec{NodeName: "w-1", Containers: []corev1.Container{{Image: "shop"}}, Volumes: []corev1.Volume{{Name: "token"}}},
			Status: corev1.PodStatus{Phase: corev1.PodRunning},
		}
		edit(&pod)
		pods = append(pods, pod)
	}
	client := servePods(t, pods)
	kinds := []kube.Kind{kube.Pods, kube.DaemonSets, kube.Deployments, kube.StatefulSets}

	overview, err := client.ReadOverview(t.Context(), kinds...)
	must(t, err)
	equal(t, lists.Map(overview.Pods, func(pod corev1.Pod) string { return pod.Name }),
		[]string{"system", "alone", "claim", "daemon", "dns", "driver", "ephemeral", "in-tree", "job", "on-host", "stateful"})
	equal(t, fmt.Sprint(overview.Workloads()), "[Pod shop/alone Pod shop/job Pod shop/stateful]")
	equal(t, fmt.Sprint(overview.OnPodNetwork()), "[{shop alone w-1} {shop replica w-1}]")

	all, err := client.Read(t.Context(), kinds...)
	must(t, err)
	equal(t, len(all.Pods), 13)
	equal(t, fmt.Sprint(all.OnPodNetwork()), "[{shop alone w-1} {shop replica w-1}]")
}
