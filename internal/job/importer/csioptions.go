package importer

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

var (
	// csiTuningFlags mean the same in every release of the sidecars. Any other flag may be one that stops the bundle's release.
	csiTuningFlags = []string{
		"default-fstype", "extra-create-metadata", "handle-volume-inuse-error", "kube-api-burst", "kube-api-qps", "reconcile-sync",
		"retry-interval-max", "retry-interval-start", "snapshot-name-prefix", "timeout", "volume-name-prefix", "worker-threads", "workers",
	}
	// These tie the containers together, which the bundle does in its own way.
	csiOwnFlags     = []string{"csi-address", "fss-name", "fss-namespace", "v"}
	csiOwnVariables = []string{"ADDRESS", "CSI_ENDPOINT", "CSI_NAMESPACE", "DRIVER_REG_SOCK_PATH", "NODE_NAME", "VSPHERE_CSI_CONFIG"}
)

// addCSIOptions carries the flags and variables in which a workload of the driver differs from the bundle's.
func (m *Import) addCSIOptions(found foundAddon, rendered *kube.Addon) {
	if found.addon == nil {
		return
	}
	var all []containerOptions
	for _, container := range found.addon.Pod.Containers {
		name := container.Name
		if name == found.addon.Container.Name {
			name = rendered.Container.Name
		}
		index := slices.IndexFunc(rendered.Pod.Containers, func(c corev1.Container) bool { return c.Name == name })
		if index < 0 {
			m.notImported("container "+name, found.from, "the bundle's "+rendered.Name+" has none of that name", addByPatch)
			continue
		}
		own := &rendered.Pod.Containers[index]
		all = append(all, containerOptions{
			Name: name, index: index, flags: m.tuningFlags(&container, own, found.from),
			Env: m.plainVariables(&container, found.from, func(variable corev1.EnvVar) bool {
				return slices.Contains(csiOwnVariables, variable.Name) || slices.Contains(own.Env, variable)
			}),
		})
	}
	m.addOptionPatches(rendered.Kind, rendered.Name, all...)
}

// tuningFlags returns the differing flags that are safe to carry, and reports the others.
func (m *Import) tuningFlags(container, rendered *corev1.Container, from place) (tuning controlplane.Args) {
	given, own := flagValues(container), flagValues(rendered)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch value, set := own[name]; {
		case slices.Contains(csiOwnFlags, name) || set && value == given[name]:
		case slices.Contains(csiTuningFlags, name) && !strings.Contains(given[name], "$("):
			tuning = append(tuning, controlplane.Arg{Name: name, Value: given[name]})
		case set:
			m.notImported(container.Name+": --"+name, from, "the bundle gives it the value "+value+", on which others depend", addByPatch)
		default:
			m.notImported(container.Name+": --"+name, from, "the bundle's release of that container may not know it", addByPatch)
		}
	}
	return tuning
}

// flagValues gives each flag its last value, with the container's own variables filled in.
func flagValues(container *corev1.Container) map[string]string {
	var pairs []string
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			pairs = append(pairs, "$("+variable.Name+")", variable.Value)
		}
	}
	variables, values := strings.NewReplacer(pairs...), map[string]string{}
	for _, flag := range flagsOf(container) {
		values[flag.Name] = variables.Replace(flag.Value)
	}
	return values
}
