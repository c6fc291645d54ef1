package kube

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

const (
	// CSIDriverName is the vSphere CSI driver's name in volumes, attachments and storage classes.
	CSIDriverName = "csi.vsphere.vmware.com"
	// CSIClusterIDName is the ConfigMap in which the driver keeps, under clusterID, a cluster-id that it made up.
	CSIClusterIDName = "vsphere-csi-cluster-id"
)

// Workload is a DaemonSet, a Deployment, a StatefulSet, or a pod for which none of these was read.
type Workload struct {
	Kind Kind
	metav1.ObjectMeta
	Pod *corev1.PodSpec
	// Desired and Ready count its pods. They mean something only if HasStatus.
	Desired, Ready int
	HasStatus      bool
	// RolledOut says that a DaemonSet or Deployment has the pods of its present template, all ready, and no others.
	RolledOut bool

	selector *metav1.LabelSelector
}

func (w Workload) String() string { return fmt.Sprintf("%s %s/%s", w.Kind, w.Namespace, w.Name) }

// Selector returns the label selector of a DaemonSet's or Deployment's pods.
func (w Workload) Selector() string { return metav1.FormatLabelSelector(w.selector) }

// Workloads lists the DaemonSets, Deployments and StatefulSets, then the pods that none of them stands for.
func (s *Snapshot) Workloads() []Workload {
	all := make([]Workload, 0, len(s.DaemonSets)+len(s.Deployments)+len(s.StatefulSets)+len(s.Pods))
	s.eachWorkload(func(w Workload) { all = append(all, w) })
	return all
}

// eachWorkload makes no list, which in a dump of pods alone is as long as theirs.
func (s *Snapshot) eachWorkload(visit func(Workload)) {
	for i := range s.DaemonSets {
		d := &s.DaemonSets[i]
		visit(Workload{
			Kind: DaemonSets, ObjectMeta: d.ObjectMeta, Pod: &d.Spec.Template.Spec, selector: d.Spec.Selector,
			Desired: int(d.Status.DesiredNumberScheduled), Ready: int(d.Status.NumberReady),
			HasStatus: d.Status.ObservedGeneration > 0 || d.Status.DesiredNumberScheduled > 0,
			RolledOut: d.Status.ObservedGeneration >= d.Generation &&
				allEqual(d.Status.DesiredNumberScheduled, d.Status.UpdatedNumberScheduled, d.Status.NumberReady),
		})
	}
	for i := range s.Deployments {
		d := &s.Deployments[i]
		visit(Workload{
			Kind: Deployments, ObjectMeta: d.ObjectMeta, Pod: &d.Spec.Template.Spec, selector: d.Spec.Selector,
			Desired:   int(ptr.Deref(d.Spec.Replicas, max(1, d.Status.Replicas))),
			Ready:     int(max(d.Status.ReadyReplicas, d.Status.AvailableReplicas)),
			HasStatus: d.Status.ObservedGeneration > 0 || d.Status.Replicas > 0,
			RolledOut: d.Status.ObservedGeneration >= d.Generation &&
				allEqual(ptr.Deref(d.Spec.Replicas, 1), d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.ReadyReplicas),
		})
	}
	for i := range s.StatefulSets {
		d := &s.StatefulSets[i]
		visit(Workload{
			Kind: StatefulSets, ObjectMeta: d.ObjectMeta, Pod: &d.Spec.Template.Spec, selector: d.Spec.Selector,
			Desired: int(ptr.Deref(d.Spec.Replicas, 1)), Ready: int(d.Status.ReadyReplicas),
			HasStatus: d.Status.ObservedGeneration > 0 || d.Status.Replicas > 0,
		})
	}
	for i := range s.Pods {
		pod := &s.Pods[i]
		if s.ownerKind(pod) != "" {
			continue
		}
		alone := Workload{Kind: Pods, ObjectMeta: pod.ObjectMeta, Pod: &pod.Spec, Desired: 1, HasStatus: len(pod.Status.Conditions) > 0}
		if PodReady(pod) {
			alone.Ready = 1
		}
		visit(alone)
	}
}

// allEqual is false for zeros, which is what a workload without a status has.
func allEqual(counts ...int32) bool { return counts[0] > 0 && slices.Min(counts) == slices.Max(counts) }

var ownerKinds = map[string]Kind{"DaemonSet": DaemonSets, "ReplicaSet": Deployments, "StatefulSet": StatefulSets}

// ownerKind returns the kind of the workload that stands for a pod, or nothing if there is none or that kind was not read.
func (s *Snapshot) ownerKind(pod *corev1.Pod) Kind {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && s.Unread(ownerKinds[owner.Kind]) == nil {
		return ownerKinds[owner.Kind]
	}
	return ""
}

// PodsOf returns a workload's pods.
func (s *Snapshot) PodsOf(w Workload) []*corev1.Pod {
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	var pods []*corev1.Pod
	for i := range s.Pods {
		pod := &s.Pods[i]
		if pod.Namespace == w.Namespace && (w.Kind == Pods && pod.Name == w.Name || err == nil && selector.Matches(labels.Set(pod.Labels))) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// PodReady reports whether a pod's Ready condition is true.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Addon is a workload of the vSphere cloud provider or CSI driver, under whatever name it was installed.
type Addon struct {
	Workload
	// Container is the one that runs the provider or the driver.
	Container *corev1.Container
	// ConfigPath is where that container looks for its configuration.
	ConfigPath string
}

// Provider returns the cloud provider, or nil. To know that there is none, DaemonSets and Deployments must have been read.
func (s *Snapshot) Provider() *Addon { return first(s.Providers()) }

// Providers lists every workload that runs the cloud provider, those with a ready pod first.
func (s *Snapshot) Providers() []*Addon {
	found := s.addons(isProvider)
	for _, addon := range found {
		addon.ConfigPath = addon.Flag("cloud-config")
	}
	return found
}

// CSIWorkloads lists every workload that runs the CSI driver, as a controller or on the nodes.
func (s *Snapshot) CSIWorkloads() []*Addon {
	found := s.addons(func(_ Workload, c *corev1.Container) bool { return isCSI(c) })
	for _, driver := range found {
		configPath, _ := driver.Env("VSPHERE_CSI_CONFIG")
		driver.ConfigPath = cmp.Or(configPath, "/etc/cloud/csi-vsphere.conf")
	}
	return found
}

// CSIController returns the CSI driver's controller, or nil.
func (s *Snapshot) CSIController() *Addon {
	return first(slices.DeleteFunc(s.CSIWorkloads(), func(a *Addon) bool { return isCSINode(a.Workload, a.Container) }))
}

// CSINodePlugin returns the part of the CSI driver that runs on every node, or nil.
func (s *Snapshot) CSINodePlugin() *Addon {
	return first(s.addons(func(w Workload, c *corev1.Container) bool { return isCSI(c) && isCSINode(w, c) }))
}

func (s *Snapshot) addons(is func(Workload, *corev1.Container) bool) []*Addon {
	var found []*Addon
	s.eachWorkload(func(workload Workload) {
		for i := range workload.Pod.Containers {
			if container := &workload.Pod.Containers[i]; is(workload, container) && s.doubts[workload.String()] != lookalike {
				found = append(found, &Addon{Workload: workload, Container: container})
				break
			}
		}
	})
	slices.SortStableFunc(found, func(a, b *Addon) int {
		return cmp.Or(cmp.Compare(s.doubts[a.String()], s.doubts[b.String()]), min(b.Ready, 1)-min(a.Ready, 1))
	})
	return found
}

func first(addons []*Addon) *Addon {
	if len(addons) == 0 {
		return nil
	}
	return addons[0]
}

// isProvider knows the upstream image in its old and new place and in mirrors, and a renamed one by its flag.
func isProvider(_ Workload, c *corev1.Container) bool {
	image := flatImage(c.Image)
	if hasSuffix(image, "cloud-provider-vsphere", "cpi-release-manager", "vsphere-cloud-controller-manager", "ccm-vsphere") {
		return true
	}
	inTree := slices.ContainsFunc(slices.Concat([]string{image}, c.Command), func(word string) bool {
		return strings.Contains(word, "kube-controller-manager") || strings.Contains(word, "kube-apiserver")
	})
	return !inTree && manifest.Flag(c, "cloud-provider") == "vsphere"
}

// isCSI also knows the driver by its container's name, since a flat mirror calls its image just "driver".
func isCSI(c *corev1.Container) bool {
	image := flatImage(c.Image)
	_, configured := env(c, "VSPHERE_CSI_CONFIG")
	return hasSuffix(image, "csi-vsphere-driver", "vsphere-csi-release-driver", "vsphere-csi-driver", "vsphere-block-csi-driver") ||
		c.Name == "vsphere-csi-controller" || c.Name == "vsphere-csi-node" || hasSuffix(image, "driver") && configured
}

func hasSuffix(text string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(text, suffix) })
}

func isCSINode(w Workload, c *corev1.Container) bool {
	if mode, _ := env(c, "X_CSI_MODE"); mode != "" {
		return mode == "node"
	}
	return w.Kind == DaemonSets || c.Name == "vsphere-csi-node"
}

// flatImage is an image's name without tag or digest, with hyphens for slashes as some mirrors write it.
func flatImage(image string) string {
	image, _, _ = strings.Cut(image, "@")
	folder, name := path.Split(image)
	name, _, _ = strings.Cut(name, ":")
	return strings.ReplaceAll(folder+name, "/", "-")
}

// Tag returns the tag of the addon's image, or the empty string.
func (a *Addon) Tag() string { return ImageTag(a.Container.Image) }

// ImageTag is Addon.Tag for any image.
func ImageTag(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(path.Base(image), ":")
	return tag
}

// Flag returns the last value of a flag, named without dashes, or the empty string.
func (a *Addon) Flag(name string) string { return manifest.Flag(a.Container, name) }

// Env returns a variable that the container's own list sets. One that comes from another object is set but empty.
func (a *Addon) Env(name string) (value string, set bool) { return env(a.Container, name) }

func env(c *corev1.Container, name string) (value string, set bool) {
	for _, variable := range c.Env {
		if variable.Name == name {
			value, set = variable.Value, true
		}
	}
	return value, set
}

// GoneRegistry held the addons' images until it was deleted in 2024.
const GoneRegistry = "gcr.io/cloud-provider-vsphere/"

// GoneImages lists the workload's images that come from that registry.
func (w Workload) GoneImages() []string {
	var images []string
	for _, container := range slices.Concat(w.Pod.InitContainers, w.Pod.Containers) {
		if strings.HasPrefix(container.Image, GoneRegistry) && !slices.Contains(images, container.Image) {
			images = append(images, container.Image)
		}
	}
	return images
}
