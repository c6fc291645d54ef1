package manifest

import (
	"encoding/json"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// networkAgents maps the container that a pod network runs on every node to the network's name. A mirror keeps those names.
var networkAgents = map[string]string{
	"antrea-agent": "Antrea", "calico-node": "Calico", "cilium-agent": "Cilium", "cni-server": "Kube-OVN", "kube-flannel": "Flannel",
	"kube-router": "kube-router", "nsx-node-agent": "NSX", "ovnkube-node": "OVN-Kubernetes", "weave": "Weave Net",
}

// PodNetwork names the pod network that a DaemonSet's pods run, or nothing.
// Writing to /etc/cni is no sign of one: Multus and Istio do that beside any.
func PodNetwork(pod *corev1.PodSpec) string {
	for i := range pod.Containers {
		container := &pod.Containers[i]
		if RunsFlannel(*container) {
			return "Flannel"
		}
		// kube-router can be set to enforce NetworkPolicies alone.
		if name := networkAgents[container.Name]; name != "" && Flag(container, "run-router") != "false" {
			return name
		}
	}
	return ""
}

// RunsFlannel reports whether a container runs a Flannel that takes its subnets from the Nodes, and not from etcd.
func RunsFlannel(container corev1.Container) bool {
	return slices.ContainsFunc(slices.Concat(container.Command, container.Args), func(word string) bool {
		return word == "--kube-subnet-mgr" || word == "--kube-subnet-mgr=true"
	})
}

// FlannelConfigKey is the key of a ConfigMap that holds a FlannelConfig.
const FlannelConfigKey = "net-conf.json"

// FlannelConfig is the part of Flannel's configuration on which all nodes must agree.
type FlannelConfig struct {
	EnableIPv4  bool         `json:"EnableIPv4"`
	EnableIPv6  bool         `json:"EnableIPv6"`
	Network     netip.Prefix `json:"Network,omitzero"`
	IPv6Network netip.Prefix `json:"IPv6Network,omitzero"`
	Backend     struct {
		Type string `json:"Type"`
		Port int    `json:"Port,omitzero"`
		VNI  int    `json:"VNI,omitzero"`
	} `json:"Backend"`
}

// ParseFlannelConfig reads the text as flanneld does, for which IPv4 is on unless it is turned off.
func ParseFlannelConfig(text string) (FlannelConfig, error) {
	config := FlannelConfig{EnableIPv4: true}
	err := json.Unmarshal([]byte(text), &config)
	return config, err
}

// Networks lists the pod subnets of the IP families that are on.
func (c FlannelConfig) Networks() (networks []netip.Prefix) {
	if c.EnableIPv4 && c.Network.IsValid() {
		networks = append(networks, c.Network)
	}
	if c.EnableIPv6 && c.IPv6Network.IsValid() {
		networks = append(networks, c.IPv6Network)
	}
	return networks
}
