package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/intree"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

func (d *diagnosis) checkImages() {
	fix := "take the images from registry.k8s.io"
	if d.beforeApply == "" {
		fix += ", or let `kubeadm-vsphere apply --adopt` replace the addon with that of a cluster.yaml"
	}
	for _, w := range d.workloads {
		images := w.GoneImages()
		if len(images) == 0 {
			continue
		}
		d.add(checks.ImageRegistryGone.Finding(w.Namespace+"/"+w.Name,
			fmt.Sprintf("%s uses %s, from a registry that was shut down; its pods start only where a node still has a copy", w, term.List(images)),
			fix))
		for _, a := range d.addons() {
			a.broken = a.broken || a.String() == w.String() && a.down()
		}
	}
}

// down reports whether the addon is known to have no ready pod.
func (a *addon) down() bool { return a.HasStatus && a.Ready == 0 }

// inTreePod returns the name of a controller manager that runs the in-tree provider, or nothing.
func (d *diagnosis) inTreePod() string {
	for i := range d.objects.Pods {
		pod := &d.objects.Pods[i]
		for j := range pod.Spec.Containers {
			container := &pod.Spec.Containers[j]
			if container.Name == "kube-controller-manager" && manifest.Flag(container, "cloud-provider") == "vsphere" {
				return pod.Name
			}
		}
	}
	return ""
}

func (d *diagnosis) checkInTree() {
	if pod := d.inTreePod(); pod != "" {
		d.add(warning(checks.InTreeProvider).Finding("--cloud-provider",
			fmt.Sprintf("%s runs the in-tree vSphere provider, which is off by default in Kubernetes 1.29 and gone in 1.30", pod),
			"run `kubeadm-vsphere migrate` before the next upgrade"))
	}
	if d.objects.Unread(kube.Deployments) == nil {
		d.add(intree.UnservedVolumes(d.objects)...)
	}
}

// providerAbsent reports whether the cluster is known to have no cloud provider. It is nearly always a DaemonSet.
func (d *diagnosis) providerAbsent() bool {
	return d.provider == nil && d.objects.Unread(kube.DaemonSets) == nil && d.inTreePod() == ""
}

func (d *diagnosis) checkProvider() {
	if d.providerAbsent() {
		d.reportMissingProvider()
	}
	a := d.provider
	if a == nil {
		return
	}
	_, set := a.Env("ENABLE_ALPHA_DUAL_STACK")
	if a.configured() && len(a.config.Rules.Families) > 1 && !set && len(a.Container.EnvFrom) == 0 {
		d.reportBroken(a, checks.AddonConfigInvalid.Finding(a.subject(),
			fmt.Sprintf("%s names two IP families, with which the cloud provider exits unless ENABLE_ALPHA_DUAL_STACK is set", a.file),
			d.applyFix("set the variable ENABLE_ALPHA_DUAL_STACK in its container")))
	}
	unplaced := a.Ready == 0 && !d.schedulable(a.Workload) && slices.ContainsFunc(d.nodes, (*node).waiting)
	if !a.broken && (a.down() || unplaced) {
		why, fix := d.whyDown(a)
		d.reportBroken(a, checks.CloudProviderMissing.Finding(a.subject(),
			fmt.Sprintf("%s has no ready pod, so no Node is initialised: %s", a, why),
			fix))
	}
}

func (d *diagnosis) reportMissingProvider() {
	var waiting []string
	for _, n := range d.nodes {
		if n.waiting() {
			waiting = append(waiting, n.Name)
		}
	}
	const subject, absent = "cloud provider", "no workload runs the vSphere cloud provider's image"
	fix := d.applyFix("install it")
	switch {
	case len(waiting) > 0:
		d.add(checks.CloudProviderMissing.Finding(subject,
			fmt.Sprintf("%s, and these Nodes wait for it: %s", absent, term.List(waiting)),
			fix))
	case d.objects.Unread(kube.Deployments) != nil, d.objects.Client() == nil && !d.absenceCounts(kube.Deployments):
		d.add(warning(checks.CloudProviderMissing).Finding(subject, fmt.Sprintf("%s, as far as they could be read", absent), fix))
	case slices.ContainsFunc(d.nodes, func(n *node) bool { return n.Spec.ProviderID != "" }):
		d.add(checks.CloudProviderMissing.Finding(subject,
			fmt.Sprintf("%s, so addresses go stale and the next Node will never be initialised", absent),
			fix))
	}
}

func (d *diagnosis) checkCSI() {
	a := d.csi
	if a == nil {
		return
	}
	for _, entry := range a.vcenters() {
		findings := checks.CSIUser(entry.Account.User)
		a.broken = a.broken || len(findings) > 0
		d.add(findings...)
	}
	if _, err := d.objects.ConfigMap(a.Namespace, kube.CSIClusterIDName); err == nil && a.configured() && a.config.ClusterID != "" {
		d.reportBroken(a, checks.AddonConfigInvalid.Finding(a.fileSubject(),
			fmt.Sprintf("the CSI driver stops because it has a cluster-id both in %s and in ConfigMap %s/%s",
				a.file, a.Namespace, kube.CSIClusterIDName),
			"keep only the one that the volumes carry in vCenter"))
	}
	// Its pods wait for initialised nodes, and what holds those up has a finding of its own.
	held := slices.ContainsFunc(d.selected(a.Workload), (*node).waiting)
	if a.down() && !a.broken && !held {
		why, fix := d.whyDown(a)
		d.reportBroken(a, checks.CSINotRunning.Finding(a.subject(),
			fmt.Sprintf("%s has no ready pod, so no volume is attached or detached: %s", a, why),
			fix))
	}
}

// whyDown explains an addon without a ready pod, from the scheduler's rules and the pods' status.
func (d *diagnosis) whyDown(a *addon) (why, fix string) {
	selected := d.selected(a.Workload)
	switch {
	case a.Kind == kube.Deployments && a.Desired == 0:
		return "it is scaled to zero", d.applyFix("scale it up")
	case len(selected) == 0 && len(d.nodes) > 0:
		return "its node selector or affinity matches no Node", d.applyFix("select the label " + kube.LabelControlPlane + " with operator Exists")
	case len(selected) > 0 && !d.schedulable(a.Workload):
		taints := strings.Join(untoleratedTaints(a.Workload, selected[0]), ", ")
		why = fmt.Sprintf("it tolerates no Node that it selects; %s has the taint %s", selected[0].Name, taints)
		return why, d.applyFix("tolerate that taint with operator Exists")
	}
	for _, pod := range d.objects.PodsOf(a.Workload) {
		for _, status := range pod.Status.ContainerStatuses {
			if waiting := status.State.Waiting; waiting != nil {
				why = fmt.Sprintf("container %s of pod %s is in %s: %s", status.Name, pod.Name, waiting.Reason, waiting.Message)
				fix = fmt.Sprintf("see `kubectl -n %s describe pod %s`; where a Node has no address yet, read the log with crictl on %s",
					pod.Namespace, pod.Name, pod.Spec.NodeName)
				return strings.TrimSuffix(why, ": "), fix
			}
		}
	}
	return "no pod's status says why", eventsAdvice(a.Workload)
}
