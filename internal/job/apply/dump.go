package apply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// CompareDump is the part of [Compare] that needs no API server: the Nodes' labels and
// taints, and whether the addons' DaemonSets and Deployments exist and have their images.
func CompareDump(ctx context.Context, dump *kube.Snapshot, plan *bootstrap.Plan, addons []*manifest.Object) (*Difference, error) {
	c := &comparison{
		Request: Request{Plan: plan, Nodes: true}, Difference: &Difference{record: &record{}}, cluster: plan.Cluster, live: dump,
	}
	if stored, err := dump.ConfigMap(kube.Namespace, recordName); err == nil {
		if err := c.parseRecord(stored); err != nil {
			return nil, err
		}
	}
	if !plan.Cluster.GitOps {
		c.compareDumpedWorkloads(addons)
	}
	return c.Difference, c.compareNodes(ctx)
}

// compareDumpedWorkloads counts an absence only where the dump has kubeadm-config and objects of that kind, since it may be partial.
func (c *comparison) compareDumpedWorkloads(addons []*manifest.Object) {
	_, partial := c.live.KubeadmConfig()
	dumped := map[manifest.ID]kube.Workload{}
	for _, workload := range c.live.Workloads() {
		dumped[idOf(workload)] = workload
	}
	for _, object := range addons {
		id := object.ID()
		kind := kube.Kind(id.Kind)
		if kind != kube.DaemonSets && kind != kube.Deployments {
			continue
		}
		workload, found := dumped[id]
		if found {
			if diff := imageDiff(workload.Pod, object.Images()); diff != "" {
				c.add(Change{Action: Update, Subject: id.String(), Diff: diff})
			}
		} else if partial == nil && c.live.Unread(kind) == nil {
			c.add(Change{Action: Create, Subject: id.String()})
		}
	}
}

func imageDiff(pod *corev1.PodSpec, wanted []string) (diff string) {
	present := lists.Map(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) string { return c.Image })
	only := func(sign string, these, others []string) {
		for _, image := range lists.SortedSet(these) {
			if !slices.Contains(others, image) {
				diff += sign + "image " + image + "\n"
			}
		}
	}
	only("-", present, wanted)
	only("+", wanted, present)
	return diff
}
