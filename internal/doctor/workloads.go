package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/upgrade"
)

func (e *exam) checkImages() {
	for _, w := range e.objects.Workloads() {
		images := w.GoneImages()
		if len(images) == 0 {
			continue
		}
		e.raise(checks.ImageRegistryGone, w.Namespace+"/"+w.Name, e.applyFix("take the images from registry.k8s.io"),
			"%s uses %s, from a registry that was shut down; its pods start only where a node still has a copy", w, term.List(images))
		for _, a := range e.addons() {
			a.broken = a.broken || a.String() == w.String() && a.down()
		}
	}
}

// down reports whether the addon is known to have no ready pod.
func (a *addon) down() bool { return a.HasStatus && a.Ready == 0 }

// inTreePod returns the name of a controller manager that runs the in-tree provider, or nothing.
func (e *exam) inTreePod() string {
	for _, pod := range e.objects.Pods {
		for _, container := range pod.Spec.Containers {
			if container.Name == "kube-controller-manager" && kube.Flag(&container, "cloud-provider") == "vsphere" {
				return pod.Name
			}
		}
	}
	return ""
}

func (e *exam) checkInTree() {
	if pod := e.inTreePod(); pod != "" {
		e.raise(warning(checks.InTreeProvider), "--cloud-provider", "run `kubeadm-vsphere migrate` before the next upgrade",
			"%s runs the in-tree vSphere provider, which is off by default in Kubernetes 1.29 and gone in 1.30", pod)
	}
	if e.objects.Unread(kube.Deployments) == nil {
		e.add(upgrade.UnservedVolumes(e.objects)...)
	}
}

// providerAbsent reports whether the cluster is known to have no cloud provider. It is nearly always a DaemonSet.
func (e *exam) providerAbsent() bool {
	return e.provider == nil && e.objects.Unread(kube.DaemonSets) == nil && e.inTreePod() == ""
}

func (e *exam) checkProvider() {
	if e.providerAbsent() {
		e.missProvider()
	}
	a := e.provider
	if a == nil {
		return
	}
	if _, set := a.Env("ENABLE_ALPHA_DUAL_STACK"); a.configured() && len(a.config.Rules.Families) > 1 && !set && len(a.Container.EnvFrom) == 0 {
		e.fault(a, checks.AddonConfigInvalid, a.subject(), e.applyFix("set the variable ENABLE_ALPHA_DUAL_STACK in its container"),
			"%s names two IP families, with which the cloud provider exits unless ENABLE_ALPHA_DUAL_STACK is set", a.file)
	}
	if unplaced := a.Ready == 0 && !e.placeable(a.Workload) && slices.ContainsFunc(e.nodes, (*node).waiting); !a.broken && (a.down() || unplaced) {
		why, fix := e.whyDown(a)
		e.fault(a, checks.CloudProviderMissing, a.subject(), fix, "%s has no ready pod, so no Node is initialised: %s", a, why)
	}
}

func (e *exam) missProvider() {
	var waiting []string
	for _, n := range e.nodes {
		if n.waiting() {
			waiting = append(waiting, n.Name)
		}
	}
	const subject, absent = "cloud provider", "no workload runs the vSphere cloud provider's image"
	fix := e.applyFix("install it")
	switch {
	case len(waiting) > 0:
		e.raise(checks.CloudProviderMissing, subject, fix, "%s, and these Nodes wait for it: %s", absent, term.List(waiting))
	case e.objects.Client() == nil || e.objects.Unread(kube.Deployments) != nil:
		e.raise(warning(checks.CloudProviderMissing), subject, fix, "%s, as far as they could be read", absent)
	case slices.ContainsFunc(e.nodes, func(n *node) bool { return n.Spec.ProviderID != "" }):
		e.raise(checks.CloudProviderMissing, subject, fix, "%s, so addresses go stale and the next Node will never be initialised", absent)
	}
}

func (e *exam) checkCSI() {
	a := e.csi
	if a == nil {
		return
	}
	for _, entry := range a.vcenters() {
		findings := checks.CSIUser(entry.Account.User)
		a.broken = a.broken || len(findings) > 0
		e.add(findings...)
	}
	if _, err := e.objects.ConfigMap(a.Namespace, kube.CSIClusterIDName); err == nil && a.configured() && a.config.ClusterID != "" {
		e.fault(a, checks.AddonConfigInvalid, a.fileSubject(), "keep only the one that the volumes carry in vCenter",
			"the CSI driver stops because it has a cluster-id both in %s and in ConfigMap %s/%s", a.file, a.Namespace, kube.CSIClusterIDName)
	}
	// Its pods wait for initialised nodes, and what holds those up has a finding of its own.
	held := slices.ContainsFunc(e.selected(a.Workload), (*node).waiting)
	if a.down() && !a.broken && !held {
		why, fix := e.whyDown(a)
		e.fault(a, checks.CSINotRunning, a.subject(), fix, "%s has no ready pod, so no volume is attached or detached: %s", a, why)
	}
}

// whyDown explains an addon without a ready pod, from the scheduler's rules and the pods' status.
func (e *exam) whyDown(a *addon) (why, fix string) {
	selected := e.selected(a.Workload)
	switch {
	case a.Kind == kube.Deployments && a.Desired == 0:
		return "it is scaled to zero", e.applyFix("scale it up")
	case len(selected) == 0 && len(e.nodes) > 0:
		return "its node selector or affinity matches no Node", e.applyFix("select the label " + kube.LabelControlPlane + " with operator Exists")
	case len(selected) > 0 && !e.placeable(a.Workload):
		return fmt.Sprintf("it tolerates no Node that it selects; %s has the taint %s", selected[0].Name, strings.Join(barriers(a.Workload, selected[0]), ", ")),
			e.applyFix("tolerate that taint with operator Exists")
	}
	for _, pod := range e.objects.PodsOf(a.Workload) {
		for _, status := range pod.Status.ContainerStatuses {
			if waiting := status.State.Waiting; waiting != nil {
				return strings.TrimSuffix(fmt.Sprintf("container %s of pod %s is in %s: %s", status.Name, pod.Name, waiting.Reason, waiting.Message), ": "),
					fmt.Sprintf("see `kubectl -n %s describe pod %s`; where a Node has no address yet, read the log with crictl on %s", pod.Namespace, pod.Name, pod.Spec.NodeName)
			}
		}
	}
	return "no pod's status says why", fmt.Sprintf("read the Events in `kubectl -n %s describe %s %s`", a.Namespace, strings.ToLower(string(a.Kind)), a.Name)
}
