package crosscheck

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// podNetworks holds the pod networks that it can recognise against the pod subnets.
func podNetworks(ranges podRanges, objects []*manifest.Object) bootstrap.Findings {
	var findings bootstrap.Findings
	flannel := slices.ContainsFunc(objects, runsFlannel)
	for _, object := range objects {
		id := object.ID()
		data, _, _ := unstructured.NestedStringMap(object.Object, "data")
		switch {
		case isCalicoInstallation(id):
			findings = append(findings, ranges.calicoOperator(object)...)
		case id.Kind != "ConfigMap":
		case flannel && data[manifest.FlannelConfigKey] != "":
			findings = append(findings, ranges.flannel(id, data[manifest.FlannelConfigKey])...)
		case id.Name == "cilium-config" && data["ipam"] == "kubernetes":
			findings = append(findings, ranges.needPodCIDRs(id, "Cilium with ipam: kubernetes", nil)...)
		case strings.Contains(data["cni_network_config"], `"usePodCidr"`):
			findings = append(findings, ranges.needPodCIDRs(id, "Calico with usePodCidr", nil)...)
		}
	}
	return findings
}

// daemonPod returns the pod of a DaemonSet, and an empty one for any other object.
func daemonPod(object *manifest.Object) *corev1.PodSpec {
	var daemons appsv1.DaemonSet
	if object.GetKind() != "DaemonSet" || object.Into(&daemons) != nil {
		return &corev1.PodSpec{}
	}
	return &daemons.Spec.Template.Spec
}

func runsFlannel(object *manifest.Object) bool {
	return slices.ContainsFunc(daemonPod(object).Containers, manifest.RunsFlannel)
}

func isCalicoInstallation(id manifest.ID) bool {
	return id.Group == "operator.tigera.io" && id.Kind == "Installation"
}

// secondPodNetwork reports one under manifests beside the built-in one.
func secondPodNetwork(cluster *bootstrap.Cluster, objects []*manifest.Object) bootstrap.Findings {
	if cluster.Network.Plugin == "" {
		return nil
	}
	for _, object := range objects {
		id, network := object.ID(), manifest.PodNetwork(daemonPod(object))
		if isCalicoInstallation(id) {
			network = "Calico"
		}
		if network != "" && id.Namespace != wellknown.FlannelNamespace {
			return bootstrap.Findings{checks.PodNetworkConflict.Finding(id.String(),
				fmt.Sprintf("installs %s from manifests beside the Flannel of network.plugin, and a node can have only one pod network", network),
				"remove one of the two from cluster.yaml; if this one only enforces NetworkPolicies, add "+
					checks.PodNetworkConflict.ID+" to ignoreChecks")}
		}
	}
	return nil
}

// needPodCIDRs reports a pod network whose Nodes get no podCIDR. own holds the subnets that its settings name.
func (r podRanges) needPodCIDRs(id manifest.ID, network string, own []netip.Prefix) bootstrap.Findings {
	if len(r.allocated) > 0 {
		return nil
	}
	cause, fix := "without network.podSubnets", setPodSubnets(own)
	if len(r.declared) > 0 {
		cause, fix = "with allocate-node-cidrs off", "remove that flag from the controller manager, or use a pod network that needs no podCIDR"
	}
	return bootstrap.Findings{checks.PodNetworkMismatch.Finding(id.String(),
		fmt.Sprintf("%s takes each Node's podCIDR, and %s no Node gets one, so it would start on none", network, cause), fix)}
}

func setPodSubnets(subnets []netip.Prefix) string {
	if len(subnets) == 0 {
		return "set network.podSubnets in cluster.yaml, for example [10.244.0.0/16]"
	}
	return fmt.Sprintf("set network.podSubnets in cluster.yaml to [%s]", lists.Join(subnets, ", "))
}

func (r podRanges) flannel(id manifest.ID, text string) bootstrap.Findings {
	config, err := manifest.ParseFlannelConfig(text)
	if err != nil {
		return nil // a template, say, that the pod fills in
	}
	networks := config.Networks()
	if len(r.allocated) == 0 {
		return r.needPodCIDRs(id, "Flannel", networks)
	}

	var findings bootstrap.Findings
	for _, network := range networks {
		if slices.ContainsFunc(r.allocated, func(subnet netip.Prefix) bool { return covers(network, subnet) }) {
			continue
		}
		check := checks.PodNetworkMismatch
		if slices.ContainsFunc(r.allocated, network.Overlaps) {
			check = check.As(bootstrap.SeverityWarning) // some Nodes get a podCIDR that fits
		}
		findings = append(findings, check.Finding(id.String(),
			fmt.Sprintf("Flannel's network is %s, but Nodes get their podCIDR from %s, and it does not start on one whose podCIDR lies outside",
				network, lists.Join(r.allocated, ", ")),
			setPodSubnets(networks)+", or change net-conf.json to match it"))
	}
	return findings
}

// calicoOperator follows the operator, which reads podSubnet from kubeadm-config and installs nothing while it disagrees.
func (r podRanges) calicoOperator(installation *manifest.Object) bootstrap.Findings {
	var spec struct {
		CNI           struct{ Type string }
		CalicoNetwork struct{ IPPools []struct{ CIDR netip.Prefix } }
	}
	text, _ := json.Marshal(installation.Object["spec"]) // it was read from JSON
	if json.Unmarshal(text, &spec) != nil || spec.CNI.Type != "" && spec.CNI.Type != "Calico" {
		return nil
	}
	var pools, outside []netip.Prefix
	for _, pool := range spec.CalicoNetwork.IPPools {
		pools = append(pools, pool.CIDR)
		if !slices.ContainsFunc(r.declared, func(subnet netip.Prefix) bool { return covers(subnet, pool.CIDR) }) {
			outside = append(outside, pool.CIDR)
		}
	}
	subject := installation.ID().String()
	switch {
	case len(r.declared) == 0:
		return bootstrap.Findings{checks.PodNetworkMismatch.Finding(subject,
			"Calico's operator needs kubeadm's podSubnet, and installs nothing without network.podSubnets", setPodSubnets(pools))}
	case len(outside) > 0:
		return bootstrap.Findings{checks.PodNetworkMismatch.Finding(subject,
			fmt.Sprintf("Calico's operator refuses the pool %s, which is outside network.podSubnets (%s)",
				lists.Join(outside, ", "), lists.Join(r.declared, ", ")),
			"change calicoNetwork.ipPools or network.podSubnets, so that every pool lies in a pod subnet")}
	}
	return nil
}

func covers(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}
