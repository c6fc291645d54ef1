package addons

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

const (
	providerConfigMap = "vsphere-cloud-config"
	providerConfigKey = "vsphere.conf"
	// Without this variable the provider refuses two IP families.
	dualStackVariable = "ENABLE_ALPHA_DUAL_STACK"
)

func providerFolder(plan *bootstrap.Plan) (*folder, error) {
	cluster := plan.Cluster
	thumbprints, err := providerThumbprints(plan)
	if err != nil {
		return nil, err
	}
	text, err := toyaml.Tagged(newProviderConfig(plan, thumbprints))
	if err != nil {
		return nil, err
	}
	config := string(text)
	f := baseFolder("cloud-provider")
	f.setTags(map[string]string{providerImage: ReleasesFor(cluster.Minor()).Provider})
	addTyped(f, "config.yaml", configMap(metav1.NamespaceSystem, providerConfigMap, map[string]string{providerConfigKey: config}))

	settings, err := vcenterAccessPatch(f, plan, client{namespace: metav1.NamespaceSystem, containers: []int{0}, config: config})
	if err != nil {
		return nil, err
	}
	env := endpointEnv(cluster)
	if len(plan.Rules.Families) > 1 {
		env = append(env, corev1.EnvVar{Name: dualStackVariable, Value: "true"})
	}
	f.addPatch("daemonset-settings.yaml", "DaemonSet", ProviderName, append(appendTo(container(0, "env"), env...), settings...))

	// These releases watch Secrets in every namespace, and Services even without a load balancer.
	if providerBefore(cluster, "1.32.0") {
		f.addPatch("wider-rights.yaml", "ClusterRole", "kubeadm-vsphere:cloud-provider", appendTo("/rules",
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets", "services"}, Verbs: []string{"list", "watch"}}))
	}
	return f, nil
}

// endpointEnv leads a pod to the API server at the endpoint, so that it needs neither kube-proxy nor what replaces it.
func endpointEnv(cluster *bootstrap.Cluster) []corev1.EnvVar {
	return []corev1.EnvVar{
		{Name: "KUBERNETES_SERVICE_HOST", Value: cluster.ControlPlane.Host()},
		{Name: "KUBERNETES_SERVICE_PORT", Value: strconv.Itoa(cluster.ControlPlane.Port())},
	}
}

func configMap(namespace, name string, data map[string]string) corev1.ConfigMap {
	return corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Data:       data,
	}
}

// providerConfig is vsphere.conf, as far as it bears on identity, addresses, zones and trust.
type providerConfig struct {
	Global   providerVCenter            `yaml:"global"`
	VCenters map[string]providerVCenter `yaml:"vcenter"`
	Labels   struct {
		Region string `yaml:"region,omitempty"`
		Zone   string `yaml:"zone,omitempty"`
	} `yaml:"labels,omitempty"`
	Nodes struct {
		InternalSubnets string `yaml:"internalNetworkSubnetCidr,omitempty"`
		InternalNetwork string `yaml:"internalVmNetworkName,omitempty"`
		ExcludeInternal string `yaml:"excludeInternalNetworkSubnetCidr,omitempty"`
		ExternalSubnets string `yaml:"externalNetworkSubnetCidr,omitempty"`
		ExternalNetwork string `yaml:"externalVmNetworkName,omitempty"`
		ExcludeExternal string `yaml:"excludeExternalNetworkSubnetCidr,omitempty"`
	} `yaml:"nodes,omitempty"`
}

// providerVCenter is one vCenter's section, or the defaults for all.
type providerVCenter struct {
	Server          string             `yaml:"server,omitempty"`
	Port            int                `yaml:"port,omitempty"`
	Datacenters     []string           `yaml:"datacenters,omitempty"`
	Thumbprint      string             `yaml:"thumbprint,omitempty"`
	CAFile          string             `yaml:"caFile,omitempty"`
	Insecure        bool               `yaml:"insecureFlag,omitempty"`
	Families        []bootstrap.Family `yaml:"ipFamily,omitempty"`
	SecretName      string             `yaml:"secretName,omitempty"`
	SecretNamespace string             `yaml:"secretNamespace,omitempty"`
	// Never written; read to catch a patch that would put a login in the bundle.
	User     string `yaml:"user,omitempty"`
	Password string `yaml:"password,omitempty"`
}

func newProviderConfig(plan *bootstrap.Plan, thumbprints []string) providerConfig {
	cluster, rules := plan.Cluster, plan.Rules
	config := providerConfig{
		Global:   providerVCenter{SecretName: ProviderSecret, SecretNamespace: Namespace},
		VCenters: map[string]providerVCenter{},
	}
	for i, vcenter := range cluster.VCenters {
		datacenters := datacentersOf(vcenter)
		if plan.Topology != nil && len(plan.Topology.VCenters[i].Datacenters) > 0 {
			datacenters = slices.Clone(plan.Topology.VCenters[i].Datacenters)
		}
		// Trust is never global: one vCenter's insecureFlag or CA would hold for all.
		config.VCenters[vcenter.Server] = providerVCenter{
			Server: vcenter.Server, Port: vcenter.Port, Datacenters: datacenters, Families: rules.Families,
			Thumbprint: thumbprints[i], CAFile: caPath(i, vcenter), Insecure: vcenter.Insecure,
		}
	}
	if zones := cluster.Zones; zones != nil {
		config.Labels.Region, config.Labels.Zone = zones.RegionCategory, zones.ZoneCategory
	}
	nodes := &config.Nodes
	nodes.InternalSubnets, nodes.ExternalSubnets = lists.Join(rules.InternalSubnets, ","), lists.Join(rules.ExternalSubnets, ",")
	nodes.InternalNetwork, nodes.ExternalNetwork = rules.InternalNetwork, rules.ExternalNetwork
	nodes.ExcludeInternal, nodes.ExcludeExternal = lists.Join(rules.ExcludeInternal, ","), lists.Join(rules.ExcludeExternal, ",")
	return config
}
