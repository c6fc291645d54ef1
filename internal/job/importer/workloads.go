package importer

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// addWorkloads returns those that it has dealt with.
func (m *Import) addWorkloads(objects *kube.Snapshot, from place) (used []kube.Workload) {
	for _, workload := range objects.Workloads() {
		for _, image := range workload.GoneImages() {
			m.report(checks.ImageRegistryGone.As(bootstrap.SeverityWarning).Finding(workload.Name,
				fmt.Sprintf("in %s runs %s, whose registry was deleted in 2024: a node that lacks the image cannot start it", from, image),
				"run `kubeadm-vsphere apply --adopt`, which installs the image from registry.k8s.io"))
		}
		for i := range workload.Pod.Containers {
			container := &workload.Pod.Containers[i]
			if strings.HasPrefix(container.Name, "kube-") && manifest.Flag(container, "cloud-provider") == "vsphere" {
				m.usesInTree(workload.String(), from)
			}
		}
	}

	provider, controller := objects.Provider(), objects.CSIController()
	for _, addon := range []*kube.Addon{provider, controller, objects.CSINodePlugin()} {
		if addon == nil {
			continue
		}
		used = append(used, addon.Workload)
		if addon != provider {
			m.driver()
		}
		m.addProxy(addon, from)
		m.addAuthorities(objects, addon)
		m.aliases = append(m.aliases, addon.Pod.HostAliases...)
		others := "flags, variables, resources, placement and images"
		if addon == provider {
			others = "resources, placement and images"
		}
		m.notImported(addon.String(), from, "the bundle has its own, with the image for this release; "+others+" are not compared",
			"`kubeadm-vsphere apply --adopt --dry-run` shows what would change; keep a difference with patches or images")
	}
	if provider != nil {
		m.addProviderOptions(provider, from)
	}
	return used
}

func (m *Import) addProxy(addon *kube.Addon, from place) {
	var proxy bootstrap.HTTPProxy
	for _, variable := range addon.Container.Env {
		switch name := strings.ToUpper(variable.Name); {
		case (name == "HTTPS_PROXY" || name == "NO_PROXY") && variable.ValueFrom != nil:
			m.notImported(variable.Name, from, "its value comes from another object", "write it under httpProxy")
		case name == "HTTPS_PROXY" && redact.IsSecret(name, variable.Value):
			m.secretLeftOut(variable.Name, from)
		case name == "HTTPS_PROXY":
			proxy.URL = variable.Value
		case name == "NO_PROXY":
			proxy.NoProxy = strings.FieldsFunc(variable.Value, func(r rune) bool { return r == ',' || r == ' ' })
		}
	}
	if proxy.URL == "" {
		return
	}
	if m.cluster.HTTPProxy == nil {
		m.cluster.HTTPProxy = &bootstrap.HTTPProxy{}
	}
	mergeValue(m, "httpProxy.url", &m.cluster.HTTPProxy.URL, proxy.URL, from)
	m.cluster.HTTPProxy.NoProxy = lists.Union(m.cluster.HTTPProxy.NoProxy, proxy.NoProxy...)
}

func (m *Import) addAuthorities(objects *kube.Snapshot, addon *kube.Addon) {
	for _, vcenter := range m.cluster.VCenters {
		if file, err := objects.File(addon, vcenter.CAFile); vcenter.CAFile != "" && err == nil {
			m.authorities[vcenter.CAFile] = file
		}
	}
}

// The bundle gives the provider these itself.
var (
	providerFlags     = []string{"cloud-provider", "cloud-config", "v"}
	providerVariables = []string{"ENABLE_ALPHA_DUAL_STACK", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}
)

const (
	needsMore  = "it needs a file, a program or a right that the bundle's provider lacks"
	addByPatch = "if you need it, add it with a patch"
)

// addProviderOptions carries the provider's further flags and variables as a JSON patch.
func (m *Import) addProviderOptions(provider *kube.Addon, from place) {
	const container = "/spec/template/spec/containers/0/"
	var operations []fields
	for _, flag := range controlplane.ParseArgs(slices.Concat(provider.Container.Command, provider.Container.Args)) {
		switch subject := "--" + flag.Name; {
		case slices.Contains(providerFlags, flag.Name):
		case redact.IsSecret(flag.Name, flag.Value):
			m.secretLeftOut(subject, from)
		case path.IsAbs(flag.Value), flag.Name == "use-service-account-credentials", strings.Contains(flag.Value, " --"):
			m.notImported(subject, from, needsMore, addByPatch)
		default:
			operations = append(operations,
				fields{"op": encode("add"), "path": encode(container + "args/-"), "value": encode(subject + "=" + flag.Value)})
		}
	}
	if len(operations) > 0 {
		m.cluster.Patches = append(m.cluster.Patches,
			bootstrap.Patch{Patch: asYAML(encode(operations)), Target: &bootstrap.PatchTarget{Kind: "DaemonSet", Name: addons.ProviderName}})
	}

	variables := slices.DeleteFunc(slices.Clone(provider.Container.Env), func(variable corev1.EnvVar) bool {
		switch name := strings.ToUpper(variable.Name); {
		case slices.Contains(providerVariables, name):
		case strings.HasPrefix(name, "VSPHERE_") || variable.ValueFrom != nil || redact.IsSecret(name, variable.Value):
			m.notImported(variable.Name, from,
				"it may be a login, replace the provider's file, or come from an object that the bundle lacks", addByPatch)
		case path.IsAbs(variable.Value):
			m.notImported(variable.Name, from, needsMore, addByPatch)
		default:
			return false
		}
		return true
	})
	if len(provider.Container.EnvFrom) > 0 {
		m.notImported("envFrom", from, "it names an object that the bundle lacks", addByPatch)
	}
	if len(variables) > 0 {
		type ownContainer struct {
			Name string          `json:"name"`
			Env  []corev1.EnvVar `json:"env"`
		}
		m.addPatch("apps/v1", "DaemonSet",
			fields{"spec.template.spec.containers": encode([]ownContainer{{addons.ProviderName, variables}})}, addons.ProviderName)
	}
}

// finishAliases gives each vCenter the address under which the addons know it.
func (m *Import) finishAliases() {
	for i := range m.cluster.VCenters {
		vcenter := &m.cluster.VCenters[i]
		for _, alias := range m.aliases {
			if address, err := netip.ParseAddr(alias.IP); err == nil && slices.Contains(alias.Hostnames, vcenter.Server) {
				vcenter.Address = address
			}
		}
	}
}
