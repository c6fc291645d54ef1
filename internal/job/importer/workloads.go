package importer

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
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
			if isKubeVIP(container) {
				m.addKubeVIP(&kube.Addon{Workload: workload, Container: container}, from)
				used = append(used, workload)
			}
			if strings.HasPrefix(container.Name, "kube-") && manifest.Flag(container, "cloud-provider") == "vsphere" {
				m.usesInTree(workload.String(), from)
			}
		}
	}

	provider, controller, nodePlugin := objects.Provider(), objects.CSIController(), objects.CSINodePlugin()
	m.csi.controller.setOnce(controller, from)
	m.csi.nodePlugin.setOnce(nodePlugin, from)
	for _, addon := range []*kube.Addon{provider, controller, nodePlugin} {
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
		m.notImported(addon.String(), from,
			"the bundle has its own, with the image for this release; resources, placement and images are not compared",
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
