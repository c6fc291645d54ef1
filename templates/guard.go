package templates

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	kubelet "k8s.io/kubelet/config/v1beta1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

const (
	patchesPath = "/etc/kubernetes/vsphere/" + PatchesDir
	dropInsPath = "/etc/kubernetes/vsphere/kubelet.conf.d"

	fixPerNode = "leave it alone; to choose a node's name or address, use `nodes` or `network` in cluster.yaml"
	fixPatches = "leave it alone; a patch for the Deployment coredns or a control-plane Pod is put into that folder"
	fixSecret  = "remove it: `init`, `join` and `prepare` add secrets on the node"
)

// guard collects the settings that would undo identity, address or provider settings.
type guard []diag.Problem

func (g *guard) forbid(field string, broken bool, message, fix string) {
	if broken {
		*g = append(*g, diag.Problem{Field: field, Message: message, Fix: fix})
	}
}

func (g *guard) keep(field, got, want, fix string) {
	g.forbid(field, got != want, "is set by kubeadm-vsphere and cannot be changed or removed", fix)
}

func (g *guard) noSecret(field string, present bool) {
	g.forbid(field, present, "would put a secret into the bundle", fixSecret)
}

func guardCluster(config *kubeadm.ClusterConfiguration, cluster *bootstrap.Cluster) []diag.Problem {
	var g guard
	mustMatch := func(field, got, want string) {
		g.forbid(field, got != want, "differs from "+clusterFields[field]+", which the checks and the addons go by",
			"set only "+clusterFields[field]+" in cluster.yaml")
	}
	mustMatch("clusterName", config.ClusterName, cluster.Name)
	mustMatch("kubernetesVersion", config.KubernetesVersion, cluster.KubernetesVersion)
	mustMatch("controlPlaneEndpoint", config.ControlPlaneEndpoint, cluster.ControlPlane.Endpoint)
	mustMatch("networking.podSubnet", config.Networking.PodSubnet, lists.Join(cluster.Network.PodSubnets, ","))
	mustMatch("networking.serviceSubnet", cmp.Or(config.Networking.ServiceSubnet, kubeadm.DefaultServicesSubnet),
		lists.Join(cluster.Network.Services(), ","))

	for _, arg := range config.APIServer.ExtraArgs {
		g.apiServerFlag("apiServer.extraArgs", flagName(arg.Name))
	}
	for _, arg := range config.ControllerManager.ExtraArgs {
		name := flagName(arg.Name)
		g.forbid("controllerManager.extraArgs", name == "cloud-config" || name == "cloud-provider" && arg.Value != "external",
			"--"+name+" asks for the in-tree provider, which is gone", "remove it: the cloud provider runs as an addon")
	}
	return g
}

func (g *guard) apiServerFlag(field, name string) {
	g.forbid(field, name == "cloud-provider" || name == "cloud-config",
		"--"+name+" does nothing for an external provider, and stops the API server from 1.33 on", "remove it")
	g.forbid(field, name == "advertise-address", "--advertise-address would give every control plane one address", fixPerNode)
}

// flagName is a flag's name as the components read it.
func flagName(name string) string {
	name, _, _ = strings.Cut(strings.TrimLeft(name, "-"), "=")
	return strings.ReplaceAll(name, "_", "-")
}

func guardInit(config *kubeadm.InitConfiguration, cluster *bootstrap.Cluster) []diag.Problem {
	var g guard
	g.registration(config.NodeRegistration)
	g.endpoint("localAPIEndpoint", config.LocalAPIEndpoint, cluster)
	g.patches("patches", config.Patches)
	g.noSecret("certificateKey", config.CertificateKey != "")
	for _, token := range config.BootstrapTokens {
		g.noSecret("bootstrapTokens", token.Token != nil)
	}
	return g
}

func guardJoin(config *kubeadm.JoinConfiguration, cluster *bootstrap.Cluster, controlPlane bool) []diag.Problem {
	var g guard
	g.registration(config.NodeRegistration)
	discovery := cmp.Or(config.Discovery.BootstrapToken, &kubeadm.BootstrapTokenDiscovery{})
	g.keep("discovery.bootstrapToken.apiServerEndpoint", discovery.APIServerEndpoint, cluster.ControlPlane.Endpoint,
		"set only controlPlane.endpoint in cluster.yaml")
	g.forbid("discovery.file", config.Discovery.File != nil, "excludes the token by which nodes join", "remove it")
	g.noSecret("discovery.bootstrapToken.token", discovery.Token != "")
	g.noSecret("discovery.tlsBootstrapToken", config.Discovery.TLSBootstrapToken != "")
	g.forbid("controlPlane", (config.ControlPlane != nil) != controlPlane, "would change the role of a pool's nodes",
		"set the pool's role; to patch one pool only, give its name as the target's name")
	if controlPlane && config.ControlPlane != nil {
		g.endpoint("controlPlane.localAPIEndpoint", config.ControlPlane.LocalAPIEndpoint, cluster)
		g.patches("patches", config.Patches)
		g.noSecret("controlPlane.certificateKey", config.ControlPlane.CertificateKey != "")
	}
	return g
}

func guardUpgrade(config *kubeadm.UpgradeConfiguration, cluster *bootstrap.Cluster, controlPlane bool) []diag.Problem {
	var g guard
	if controlPlane {
		g.keep("apply.kubernetesVersion", config.Apply.KubernetesVersion, cluster.KubernetesVersion, "set only kubernetesVersion in cluster.yaml")
		g.patches("apply.patches", config.Apply.Patches)
		g.patches("node.patches", config.Node.Patches)
	}
	return g
}

func guardKubelet(config *kubelet.KubeletConfiguration) []diag.Problem {
	var g guard
	g.forbid("providerID", config.ProviderID != "", "would bind several nodes to one VM", "remove it: each node gets its own as a flag")
	g.forbid("registerWithTaints", len(config.RegisterWithTaints) > 0,
		"is hidden by kubeadm's flag on every node that has taints", "set the pool's taints")
	g.forbid("registerNode", config.RegisterNode != nil && !*config.RegisterNode,
		"keeps the kubelet from registering its Node with its provider ID", "remove it")
	return g
}

func (g *guard) endpoint(field string, local kubeadm.APIEndpoint, cluster *bootstrap.Cluster) {
	g.keep(field+".advertiseAddress", local.AdvertiseAddress, advertiseAddressPlaceholder, fixPerNode)
	g.forbid(field+".bindPort", cluster.ControlPlane.KubeVIP && int(cmp.Or(local.BindPort, defaultBindPort)) != cluster.ControlPlane.Port(),
		"differs from the endpoint's port, and kube-vip does not forward ports", "set only the port of controlPlane.endpoint in cluster.yaml")
}

func (g *guard) patches(field string, patches *kubeadm.Patches) {
	g.keep(field+".directory", cmp.Or(patches, &kubeadm.Patches{}).Directory, patchesPath, fixPatches)
}

func (g *guard) registration(node kubeadm.NodeRegistrationOptions) {
	const field = "nodeRegistration.kubeletExtraArgs"
	g.keep("nodeRegistration.name", node.Name, namePlaceholder, fixPerNode)

	values := map[string][]string{}
	for _, arg := range node.KubeletExtraArgs {
		name := flagName(arg.Name)
		values[name] = append(values[name], arg.Value)
		// kubeadm writes them unquoted into a variable that systemd splits into words.
		g.forbid(field, strings.ContainsAny(arg.Name+arg.Value, " \t\r\n\"'\\"),
			fmt.Sprintf("%q holds a space, a quote or a backslash, which would not reach the kubelet", name),
			"write one flag in each entry, or set the field under `kubelet`")
	}
	for _, own := range []struct {
		name   string
		values []string
	}{
		{"cloud-provider", []string{"external"}}, {"provider-id", []string{providerIDPlaceholder}}, {"node-ip", []string{nodeIPPlaceholder}},
		{"config-dir", []string{dropInsPath}}, {"hostname-override", nil}, {"cloud-config", nil}, {"register-node", nil},
	} {
		g.forbid(field, !slices.Equal(values[own.name], own.values),
			"--"+own.name+" is in the hands of kubeadm-vsphere and cannot be added, changed or removed",
			fixPerNode+"; a strategic merge patch adds other flags and keeps these")
	}
	for label := range strings.SplitSeq(strings.Join(values["node-labels"], ","), ",") {
		key, _, _ := strings.Cut(label, "=")
		g.forbid(field, !kubeletMaySet(key), fmt.Sprintf("the kubelet does not start with %q in --node-labels", key),
			"put it under the pool's labels, and `apply` sets it")
	}
}
