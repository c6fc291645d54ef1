package importer

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// The bundle gives the provider these itself.
var (
	providerFlags     = []string{"cloud-provider", "cloud-config", "v"}
	providerVariables = []string{"ENABLE_ALPHA_DUAL_STACK", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"}
	proxyVariables    = []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}
)

const (
	needsMore  = "it needs a file, a program or a right that the bundle's pod lacks"
	addByPatch = "if you need it, add it with a patch"
)

// containerOptions is what a container of the bundle gets in addition.
type containerOptions struct {
	Name string          `json:"name"`
	Env  []corev1.EnvVar `json:"env"`

	index int
	flags controlplane.Args
}

// addProviderOptions carries the provider's further flags and variables.
func (m *Import) addProviderOptions(provider *kube.Addon, from place) {
	options := containerOptions{Name: addons.ProviderName}
	for _, flag := range flagsOf(provider.Container) {
		switch subject := "--" + flag.Name; {
		case slices.Contains(providerFlags, flag.Name):
		case redact.IsSecret(flag.Name, flag.Value):
			m.secretLeftOut(subject, from)
		case isOneNodesFlag(flag.Name, flag.Value):
			m.oneNodesValue(subject, from)
		case path.IsAbs(flag.Value), flag.Name == "use-service-account-credentials", strings.Contains(flag.Value, " --"):
			m.notImported(subject, from, needsMore, addByPatch)
		default:
			options.flags = append(options.flags, flag)
		}
	}
	options.Env = m.plainVariables(provider.Container, from, func(variable corev1.EnvVar) bool {
		return slices.Contains(providerVariables, strings.ToUpper(variable.Name))
	})
	m.addOptionPatches(kube.DaemonSets, addons.ProviderName, options)
}

func flagsOf(container *corev1.Container) controlplane.Args {
	return controlplane.ParseArgs(slices.Concat(container.Command, container.Args))
}

// plainVariables returns the variables that a patch can carry, and reports the rest, unless the bundle has them.
func (m *Import) plainVariables(container *corev1.Container, from place, inBundle func(corev1.EnvVar) bool) (plain []corev1.EnvVar) {
	for _, variable := range container.Env {
		switch name := strings.ToUpper(variable.Name); {
		case slices.Contains(proxyVariables, name) || inBundle(variable):
		case strings.HasPrefix(name, "VSPHERE_") || variable.ValueFrom != nil || redact.IsSecret(name, variable.Value):
			m.notImported(variable.Name, from,
				"it may be a login, replace the addon's file, or come from an object that the bundle lacks", addByPatch)
		case path.IsAbs(variable.Value):
			m.notImported(variable.Name, from, needsMore, addByPatch)
		case name == "GODEBUG":
			m.notImported(variable.Name, from, "its settings depend on the release of Go that built the image", addByPatch)
		default:
			plain = append(plain, variable)
		}
	}
	if len(container.EnvFrom) > 0 {
		m.notImported("envFrom", from, "it names an object that the bundle lacks", addByPatch)
	}
	return plain
}

// addOptionPatches appends flags with a JSON patch, since a merge would replace the whole list, and merges variables.
func (m *Import) addOptionPatches(kind kube.Kind, name string, containers ...containerOptions) {
	var operations []fields
	var withVariables []containerOptions
	for _, container := range containers {
		for _, flag := range container.flags {
			operations = append(operations, fields{
				"op":    encode("add"),
				"path":  encode(fmt.Sprintf("/spec/template/spec/containers/%d/args/-", container.index)),
				"value": encode("--" + flag.Name + "=" + flag.Value),
			})
		}
		if len(container.Env) > 0 {
			withVariables = append(withVariables, container)
		}
	}
	if len(operations) > 0 {
		m.cluster.Patches = append(m.cluster.Patches,
			bootstrap.Patch{Patch: asYAML(encode(operations)), Target: &bootstrap.PatchTarget{Kind: string(kind), Name: name}})
	}
	if len(withVariables) > 0 {
		m.addPatch("apps/v1", string(kind), fields{"spec.template.spec.containers": encode(withVariables)}, name)
	}
}
