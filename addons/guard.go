package addons

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

var (
	providerID       = manifest.ID{Group: "apps", Kind: "DaemonSet", Namespace: metav1.NamespaceSystem, Name: ProviderName}
	providerConfigID = manifest.ID{Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: providerConfigMap}
	clusterIDMapID   = manifest.ID{Kind: "ConfigMap", Namespace: CSINamespace, Name: clusterIDConfigMap}
)

// checkPatched refuses patches that undo what the plan and the checks rely on.
func checkPatched(plan *bootstrap.Plan, built *output) error {
	if built.unpatched == nil {
		return nil
	}
	patched := map[manifest.ID]*manifest.Object{}
	for _, object := range built.objects {
		patched[object.ID()] = object
	}
	var undone []string
	for _, before := range built.unpatched {
		id := before.ID()
		after := patched[id]
		switch {
		case after == nil && isRequired(before):
			undone = append(undone, "removes or renames "+id.String())
		case after == nil:
		case id == providerID:
			undone = append(undone, breaksInProviderPod(typedPodSpec(before), typedPodSpec(after))...)
		case id == providerConfigID && plan.Topology != nil: // without one the rules are not known
			undone = append(undone, breaksInProviderConfig(before, after)...)
		case id == clusterIDMapID && !reflect.DeepEqual(before.Object["data"], after.Object["data"]):
			undone = append(undone, "changes the CSI cluster ID, which belongs in csi.clusterID")
		}
	}
	var problems diag.Problems
	for _, what := range undone {
		problems = append(problems, kustomize.ProblemAt(plan.Cluster, "patches", "a patch "+what,
			"take that out of the patch or narrow its target; network, vcenters and zones in cluster.yaml set the provider's rules"))
	}
	return problems.Err()
}

// isRequired reports whether the cloud provider, or joining, cannot work without an object.
func isRequired(object *manifest.Object) bool {
	id := object.ID()
	return object.GetLabels()[managedByLabel] == managedByUs &&
		(id.Namespace == metav1.NamespaceSystem || id.Name == Namespace || id.Name == "join" || strings.HasSuffix(id.Name, "cloud-provider"))
}

func breaksInProviderPod(before, after corev1.PodSpec) []string {
	var undone []string
	require := func(kept bool, what string) {
		if !kept {
			undone = append(undone, what)
		}
	}
	require(after.HostNetwork, "takes the cloud provider off the host's network, where it would wait for the network addon")
	require(after.DNSPolicy == corev1.DNSDefault,
		"changes the cloud provider's dnsPolicy, so that it could wait for CoreDNS, which waits for it")
	for _, taint := range []corev1.Taint{
		{Key: wellknown.TaintUninitialized, Value: "true"}, {Key: corev1.TaintNodeNotReady}, {Key: wellknown.ControlPlaneRole},
	} {
		require(toleratesByKey(after, taint.Key, taint.Value), "removes the cloud provider's toleration of "+taint.Key)
	}
	require(after.ServiceAccountName == before.ServiceAccountName, "changes the cloud provider's service account")
	for _, volume := range before.Volumes {
		require(slices.ContainsFunc(after.Volumes, func(v corev1.Volume) bool {
			return v.Name == volume.Name && v.ConfigMap != nil && v.ConfigMap.Name == volume.ConfigMap.Name
		}), "removes or replaces the cloud provider's volume "+volume.Name)
	}

	was := before.Containers[0]
	i := slices.IndexFunc(after.Containers, func(c corev1.Container) bool { return c.Name == was.Name })
	if i < 0 {
		return append(undone, "removes the cloud provider's container")
	}
	is := after.Containers[i]
	for _, flag := range []string{"cloud-provider", "cloud-config"} {
		require(manifest.Flag(&is, flag) == manifest.Flag(&was, flag),
			"changes or removes the cloud provider's --"+flag+" (a strategic merge patch replaces args whole)")
	}
	for _, mount := range was.VolumeMounts {
		require(slices.ContainsFunc(is.VolumeMounts, func(m corev1.VolumeMount) bool {
			return m.Name == mount.Name && m.MountPath == mount.MountPath
		}), "removes the cloud provider's mount "+mount.MountPath)
	}
	dualStack := func(v corev1.EnvVar) bool { return v.Name == dualStackVariable }
	require(slices.ContainsFunc(is.Env, dualStack) || !slices.ContainsFunc(was.Env, dualStack),
		"removes the cloud provider's "+dualStackVariable)
	return undone
}

// breaksInProviderConfig lets a patch add keys that this tool does not set, such as soapRoundtripCount.
func breaksInProviderConfig(before, after *manifest.Object) []string {
	read := func(object *manifest.Object) (config providerConfig, err error) {
		var configMap corev1.ConfigMap
		if err = object.Into(&configMap); err == nil {
			err = yaml.Unmarshal([]byte(configMap.Data[providerConfigKey]), &config)
		}
		return config, err
	}
	was, _ := read(before)
	if is, err := read(after); err != nil || !reflect.DeepEqual(is, was) {
		return []string{"changes the vCenters, login, zones or address rules in " + providerConfigKey}
	}
	return nil
}

// typedPodSpec returns as much of a workload's pod spec as can be decoded; Check reports the rest.
func typedPodSpec(object *manifest.Object) (spec corev1.PodSpec) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.PodSpec(), &spec)
	return spec
}
