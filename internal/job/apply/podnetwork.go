package apply

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

var (
	flannel       = manifest.ID{Group: "apps", Kind: "DaemonSet", Namespace: wellknown.FlannelNamespace, Name: wellknown.FlannelName}
	flannelConfig = manifest.ID{Kind: "ConfigMap", Namespace: wellknown.FlannelNamespace, Name: wellknown.FlannelName}
)

// Nothing but a restart clears the links and routes of the old network, and gives each pod an address from the new one.
var acceptOutage = "to accept an outage of pod traffic, pass --ignore-checks " + checks.PodNetworkChanged.ID +
	", and then reboot every node"

// checkPodNetwork refuses to add, remove or change the built-in Flannel where that would cut running pods off.
func (c *comparison) checkPodNetwork(wanted []*manifest.Object) error {
	if c.Addons == nil {
		return nil
	}
	running, config := c.live.Flannel(), manifest.Find(wanted, flannelConfig)
	if c.cluster.Network.Plugin != bootstrap.PluginFlannel || manifest.Find(wanted, flannel) == nil || config == nil {
		if running != nil && isBuiltIn(running) {
			c.note(checks.PodNetworkChanged.Finding(running.String(),
				"would be removed. Its CNI file stays on the nodes, so they would stay Ready while new pods get no network",
				"put network.plugin back in cluster.yaml; or, "+acceptOutage+" after deleting /etc/cni/net.d/10-flannel.conflist on it"))
		}
		return nil
	}
	if running != nil {
		return c.checkFlannelConfig(running, config)
	}
	c.checkPodSubnets()
	c.checkNoOtherNetwork(wanted)
	return nil
}

func (c *comparison) checkFlannelConfig(running *kube.Addon, config *manifest.Object) error {
	var wanted corev1.ConfigMap
	if err := config.Into(&wanted); err != nil {
		return err
	}
	live, err := c.live.ConfigMap(flannelConfig.Namespace, flannelConfig.Name)
	if errors.Is(err, kube.ErrNotFound) {
		c.checkPodSubnets()
		return nil
	}
	if err != nil {
		return needsAdmin(err)
	}
	was, unreadable := manifest.ParseFlannelConfig(live.Data[manifest.FlannelConfigKey])
	is, _ := manifest.ParseFlannelConfig(wanted.Data[manifest.FlannelConfigKey]) // a broken one differs, and is refused
	switch {
	case unreadable != nil || !slices.Equal(was.Networks(), is.Networks()):
		c.checkPodSubnets()
	case was.Backend != is.Backend:
		c.note(checks.PodNetworkChanged.Finding(running.String(),
			fmt.Sprintf("would go from %s to %s, and nodes that differ in that cannot reach each other's pods", backendOf(was), backendOf(is)),
			"put network.flannel back as it was; or, "+acceptOutage))
	}
	return nil
}

func backendOf(config manifest.FlannelConfig) string {
	text := config.Backend.Type
	if config.Backend.Port != 0 {
		text += fmt.Sprintf(" on port %d", config.Backend.Port)
	}
	if config.Backend.VNI != 0 {
		text += fmt.Sprintf(" with VNI %d", config.Backend.VNI)
	}
	return text
}

// checkPodSubnets refuses a Flannel for other subnets than those from which the Nodes get their podCIDR.
func (c *comparison) checkPodSubnets() {
	var stored struct {
		Networking struct {
			PodSubnet string `json:"podSubnet"`
		} `json:"networking"`
	}
	text, _ := c.live.KubeadmConfig() // checkKubeadm has read and decoded it
	_ = yaml.Unmarshal(text, &stored)
	var subnets []netip.Prefix
	for word := range strings.SplitSeq(stored.Networking.PodSubnet, ",") {
		if subnet, err := netip.ParsePrefix(strings.TrimSpace(word)); err == nil {
			subnets = append(subnets, subnet.Masked())
		}
	}
	declared := c.cluster.Network.PodSubnets
	switch {
	case len(subnets) == 0:
		c.note(checks.PodNetworkMismatch.Finding("network.plugin",
			"Flannel takes each Node's podCIDR, and this cluster was made without a pod subnet, so no Node has one",
			"remove network.plugin, and use a pod network that assigns addresses on its own"))
	case !slices.Equal(subnets, declared):
		c.note(checks.PodNetworkMismatch.Finding("network.podSubnets",
			fmt.Sprintf("would give Flannel %s, but the Nodes get their podCIDR from %s", lists.Join(declared, ", "), lists.Join(subnets, ", ")),
			fmt.Sprintf("set network.podSubnets in cluster.yaml to [%s]", lists.Join(subnets, ", "))))
	}
}

// checkNoOtherNetwork comes before Flannel's first installation. What stays under manifests was judged with the bundle.
func (c *comparison) checkNoOtherNetwork(wanted []*manifest.Object) {
	var leaving, foreign []string
	for _, w := range c.live.Workloads() {
		// A pod network needs the host's, which keeps a tenant's lookalike from counting.
		if w.Kind != kube.DaemonSets || !w.Pod.HostNetwork || manifest.PodNetwork(w.Pod) == "" || manifest.Find(wanted, idOf(w)) != nil {
			continue
		}
		if isOurs(&w) && slices.Contains(c.record.Objects, idOf(w)) {
			leaving = append(leaving, w.String())
		} else {
			foreign = append(foreign, fmt.Sprintf("%s (%s)", w, manifest.PodNetwork(w.Pod)))
		}
	}
	served := c.live.OnPodNetwork()
	replace := acceptOutage + " after deleting the old network's file from /etc/cni/net.d on it"
	switch {
	case len(foreign) > 0:
		c.note(checks.PodNetworkConflict.Finding("network.plugin",
			"would install Flannel beside "+term.List(foreign)+", and a node can have only one pod network",
			"remove network.plugin from cluster.yaml to keep that one; to replace it, uninstall it first"))
	case len(leaving) > 0:
		c.note(checks.PodNetworkChanged.Finding("network.plugin", "would put Flannel in the place of "+term.List(leaving),
			"remove network.plugin, and put that one back under manifests; or, "+replace))
	case len(served) > 0:
		c.note(checks.PodNetworkChanged.Finding("network.plugin",
			fmt.Sprintf("would install Flannel where another pod network serves %s, such as %s/%s on %s",
				term.Count(len(served), "pod"), served[0].Namespace, served[0].Name, served[0].Node),
			"remove network.plugin from cluster.yaml to keep that one; or, "+replace))
	}
}
