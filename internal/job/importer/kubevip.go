package importer

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

var kubeVIPImage = regexp.MustCompile(`kube-vip(-iptables)?(:[^/]*|@.*)?$`)

func isKubeVIP(container *corev1.Container) bool {
	return container.Name == "kube-vip" || kubeVIPImage.MatchString(container.Image)
}

// addKubeVIP keeps the one that serves the control plane, where another serves only Services.
func (m *Import) addKubeVIP(addon *kube.Addon, from place) {
	if !isOn(addon, "cp_enable") {
		m.notImported(addon.String(), from, "it is a kube-vip without the variable cp_enable, and the bundle's serves only the control plane",
			"keep it as it is")
		return
	}
	if m.kubeVIP.addon != nil {
		return // each control plane has a copy
	}
	m.kubeVIP = foundAddon{addon, from}
	if address := m.kubeVIPAddress(); address.IsValid() {
		port, _ := addon.Env("port")
		m.endpoints = append(m.endpoints, net.JoinHostPort(address.String(), cmp.Or(port, strconv.Itoa(apiServerPort))))
	}
}

func isOn(addon *kube.Addon, variable string) bool {
	value, _ := addon.Env(variable)
	on, _ := strconv.ParseBool(value)
	return on
}

// kubeVIPAddress is not valid without kube-vip, or where that is given a name.
func (m *Import) kubeVIPAddress() netip.Addr {
	if m.kubeVIP.addon == nil {
		return netip.Addr{}
	}
	current, _ := m.kubeVIP.addon.Env("address")
	older, _ := m.kubeVIP.addon.Env("vip_address")
	address, _ := netip.ParseAddr(cmp.Or(current, older))
	return address
}

var (
	// kubeVIPOwnVariables come from controlPlane.endpoint and from the node.
	kubeVIPOwnVariables = []string{"address", "port", "vip_address", "vip_cidr", "vip_nodename", "vip_subnet"}
	// kubeVIPFeatures turn on what the bundle's kube-vip does not do.
	kubeVIPFeatures = []string{"bgp_enable", "lb_enable", "svc_enable", "vip_ddns", "vip_routingtable", "vip_wireguard"}
)

// finishKubeVIP sets kubeVIP only where the bundle's pod can replace the present one, on one control plane after another.
func (m *Import) finishKubeVIP(rendered *corev1.Container) {
	addon, from := m.kubeVIP.addon, m.kubeVIP.from
	if addon == nil {
		return
	}
	if why := m.whyKubeVIPStays(&kube.Addon{Container: rendered}); why != "" {
		m.notImported("kube-vip", from, why+", so controlPlane.kubeVIP stays off",
			"keep it, and see that it runs on each new control plane too")
		return
	}
	m.cluster.ControlPlane.KubeVIP = true
	why := "the bundle has its own, with its own image, on the interface of each node's IP"
	differing := lists.Filter(addon.Container.Env, func(variable corev1.EnvVar) bool {
		return !slices.Contains(kubeVIPOwnVariables, variable.Name) && !slices.Contains(rendered.Env, variable)
	})
	if len(differing) > 0 {
		why += "; these variables are not carried: " + strings.Join(lists.Map(differing, func(v corev1.EnvVar) string { return v.Name }), ", ")
	}
	m.notImported("kube-vip", from, why,
		"`upgrade` writes "+host.KubeVIPManifest+": give your file that name first, and keep a variable with a patch on the Pod kube-vip")
}

func (m *Import) whyKubeVIPStays(rendered *kube.Addon) string {
	addon := m.kubeVIP.addon
	owner := metav1.GetControllerOfNoCopy(&addon.ObjectMeta)
	features := lists.Filter(kubeVIPFeatures, func(variable string) bool { return isOn(addon, variable) })
	// With two leases, an old pod and a new one would both hold the address.
	otherLease := slices.ContainsFunc([]string{"vip_leasename", "cp_namespace"}, func(variable string) bool {
		given, _ := addon.Env(variable)
		own, _ := rendered.Env(variable)
		return given != "" && given != own
	})
	switch address := m.kubeVIPAddress(); {
	case addon.Kind != kube.Pods || owner != nil && owner.Kind != string(kube.Nodes):
		return "it is no static pod, as the bundle's is"
	case !address.IsValid() || address != m.endpointAddress():
		return "its address is not written as an IP address in controlPlane.endpoint"
	case len(features) > 0:
		return "it has " + strings.Join(features, " and ") + ", which the bundle's lacks"
	case !isOn(addon, "vip_arp") || !isOn(addon, "vip_leaderelection") || otherLease:
		return "it does not use ARP and the lease on which the bundle's pods elect their leader"
	}
	return ""
}
