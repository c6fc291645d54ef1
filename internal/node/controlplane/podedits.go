package controlplane

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// PodPatch is a strategic merge patch of a PodSpec. A PodSpec itself would say `containers: null`, which deletes them.
type PodPatch struct {
	Containers []containerPatch `json:"containers,omitempty"`
	corev1.PodSpec
}

type containerPatch struct {
	corev1.Container
	Resources *resourcesPatch `json:"resources,omitempty"`
}

// resourcesPatch replaces them whole, since a merge would bring back a limit that was removed.
type resourcesPatch struct {
	Directive string `json:"$patch"`
	corev1.ResourceRequirements
}

// LostInPod returns what live has and next lacks, as a patch, and the names of those fields.
func LostInPod(name string, live, next *corev1.PodSpec) (edits PodPatch, names []string) {
	from, to := mainContainer(live, name), mainContainer(next, name)
	container := containerPatch{Container: corev1.Container{Name: from.Name}}
	containerName := func(c corev1.Container) string { return c.Name }

	resources := changed(&names, "resources", from.Resources, to.Resources)
	if len(names) > 0 {
		container.Resources = &resourcesPatch{"replace", resources}
	}
	container.Env = missing(&names, "env", from.Env, to.Env, func(v corev1.EnvVar) string { return v.Name + "=" + v.Value })
	container.VolumeMounts = missing(&names, "volumeMounts", from.VolumeMounts, to.VolumeMounts,
		func(m corev1.VolumeMount) string { return m.MountPath })
	for i, variable := range container.Env {
		container.Env[i].Value = Shown(variable.Name, variable.Value)
	}
	if len(names) > 0 {
		edits.Containers = []containerPatch{container}
	}
	// Another container's own variables and flags may hold secrets, so only its name and image are shown.
	for _, other := range missing(&names, "containers", live.Containers, next.Containers, containerName) {
		edits.Containers = append(edits.Containers, containerPatch{Container: corev1.Container{Name: other.Name, Image: other.Image}})
	}
	edits.Volumes = missing(&names, "volumes", live.Volumes, next.Volumes, func(v corev1.Volume) string { return v.Name })
	for i, volume := range edits.Volumes {
		edits.Volumes[i] = shownVolume(volume)
	}
	edits.Tolerations = missing(&names, "tolerations", live.Tolerations, next.Tolerations, func(t corev1.Toleration) string {
		return cmp.Or(map[string]string{wellknown.MasterRole: kube.LabelControlPlane}[t.Key], t.Key) + string(t.Effect)
	})
	edits.NodeSelector = changed(&names, "nodeSelector", live.NodeSelector, next.NodeSelector)
	edits.Affinity = changed(&names, "affinity", live.Affinity, next.Affinity)
	edits.TopologySpreadConstraints = changed(&names, "topologySpreadConstraints",
		live.TopologySpreadConstraints, next.TopologySpreadConstraints)
	edits.HostAliases = changed(&names, "hostAliases", live.HostAliases, next.HostAliases)
	edits.ImagePullSecrets = changed(&names, "imagePullSecrets", live.ImagePullSecrets, next.ImagePullSecrets)
	edits.PriorityClassName = changed(&names, "priorityClassName", live.PriorityClassName, next.PriorityClassName)
	edits.DNSPolicy = changed(&names, "dnsPolicy", live.DNSPolicy, next.DNSPolicy)
	edits.HostNetwork = changed(&names, "hostNetwork", live.HostNetwork, next.HostNetwork)
	return edits, names
}

// changed returns a value that is set and would not stay, and notes its name.
func changed[T any](names *[]string, name string, live, next T) (none T) {
	if equality.Semantic.DeepEqual(live, none) || equality.Semantic.DeepEqual(live, next) {
		return none
	}
	*names = append(*names, name)
	return live
}

// missing returns the elements of live that next lacks, and notes the name if there are any.
func missing[T any](names *[]string, name string, live, next []T, key func(T) string) []T {
	gone := slices.DeleteFunc(slices.Clone(live), func(element T) bool {
		return slices.ContainsFunc(next, func(other T) bool { return key(other) == key(element) })
	})
	return changed(names, name, gone, nil)
}

// Shown keeps what may be a secret out of a finding. The name is a flag's or a variable's, or a dotted path that ends in one.
func Shown(name, value string) string {
	for _, list := range []string{".extraArgs.", ".extraEnvs."} {
		if _, own, found := strings.Cut(name, list); found {
			return redact.Value(own, value)
		}
	}
	return redact.Value(name, value)
}

// shownVolume hides secrets among a volume's free-form options.
func shownVolume(volume corev1.Volume) corev1.Volume {
	volume = *volume.DeepCopy()
	var options map[string]string
	if volume.CSI != nil {
		options = volume.CSI.VolumeAttributes
	} else if volume.FlexVolume != nil {
		options = volume.FlexVolume.Options
	}
	for name, value := range options {
		options[name] = redact.Value(name, value)
	}
	return volume
}
