package importer

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// addedIn lists the keys that older versions of kubeadm's format lack, and so pass over.
var addedIn = map[string][]string{
	"v1beta3": {"skipPhases", "patches", "nodeRegistration.imagePullPolicy"},
	"v1beta4": {
		"dryRun", "timeouts", "nodeRegistration.imagePullSerial", "encryptionAlgorithm", "proxy", "dns.disabled", "certificateValidityPeriod",
		"caCertificateValidityPeriod", "apiServer.extraEnvs", "controllerManager.extraEnvs", "scheduler.extraEnvs", "etcd.local.extraEnvs",
	},
}

var components = []string{"apiServer", "controllerManager", "scheduler", "etcd.local"}

func (m *Import) addKubeadm(d document, version, kind string) error {
	if !slices.Contains([]string{"v1beta1", "v1beta2", "v1beta3", "v1beta4"}, version) {
		return diag.Problems{d.Problem("apiVersion", "is a format of kubeadm that cannot be imported",
			"convert it to one from v1beta2 to v1beta4 with `kubeadm config migrate`, or use --from-cluster")}
	}
	for _, since := range []string{"v1beta3", "v1beta4"} {
		if version >= since {
			continue
		}
		for _, field := range addedIn[since] {
			if value, from := d.cut(field); value != nil {
				m.notInEffect(field, from, "kubeadm knows that key only from "+since+" on", "add it to cluster.yaml if you want it now")
			}
		}
	}
	switch kind {
	case "ClusterConfiguration":
		m.addClusterConfiguration(d)
	case "InitConfiguration":
		m.addInit(d)
	case "JoinConfiguration":
		m.addJoin(d)
	case "UpgradeConfiguration":
		m.addUpgrade(d)
	default:
		m.notImported(kind, d.place("kind"), "kubeadm-vsphere writes no such document", "keep the file if you use it")
	}
	return nil
}

// defaultCluster holds kubeadm's defaults, which it writes into kubeadm-config.
var defaultCluster = map[string]string{
	"certificatesDir": `"/etc/kubernetes/pki"`, "etcd.local.dataDir": `"/var/lib/etcd"`,
	"networking.dnsDomain": `"cluster.local"`, "encryptionAlgorithm": `"RSA-2048"`,
	"certificateValidityPeriod": `"8760h0m0s"`, "caCertificateValidityPeriod": `"87600h0m0s"`,
}

func (m *Import) addClusterConfiguration(d document) {
	m.cutOldClusterKeys(d)
	for _, component := range components {
		m.listArguments(d, component+".extraArgs")
	}
	settings, cluster := decode[kubeadm.ClusterConfiguration](m, d, "kubeadm"), &m.cluster
	text := func(name string) string { return strings.TrimSpace(take[string](settings, name)) }
	mergeValue(m, "name", &cluster.Name, text("clusterName"), d.place("clusterName"))
	mergeValue(m, "kubernetesVersion", &cluster.KubernetesVersion, text("kubernetesVersion"), d.place("kubernetesVersion"))
	mergeValue(m, "controlPlane.endpoint", &cluster.ControlPlane.Endpoint, text("controlPlaneEndpoint"), d.place("controlPlaneEndpoint"))
	m.addSubnets("network.podSubnets", &cluster.Network.PodSubnets, text("networking.podSubnet"), d.place("networking.podSubnet"))
	m.addSubnets("network.serviceSubnets", &cluster.Network.ServiceSubnets, text("networking.serviceSubnet"),
		d.place("networking.serviceSubnet"))
	m.addImageRepository(text("imageRepository"), d.place("imageRepository"))
	for _, field := range []string{"dns.imageRepository", "etcd.local.imageRepository"} {
		if strings.HasPrefix(string(settings[field]), `"`+frozenRegistry) {
			m.registryFrozen(field, d.place(field))
			delete(settings, field)
		}
	}
	for _, component := range components {
		m.filterComponent(d, settings, component)
	}
	m.origins["clusterConfiguration"] = place{source: d.File}
	m.mergeFields("clusterConfiguration", m.kubeadm, settings, d)
}

// cutOldClusterKeys deals with the keys that v1beta4 no longer has.
func (m *Import) cutOldClusterKeys(d document) {
	if value, from := d.cut("dns.type"); value != nil && value.Value != "CoreDNS" {
		m.notImported("dns.type", from, "kubeadm installs only CoreDNS now", "move the cluster to CoreDNS")
	}
	if value, from := d.cut("useHyperKubeImage"); value != nil && value.Value != "false" {
		m.notImported("useHyperKubeImage", from, "that image is no longer made", noAction+"; kubeadm uses one image for each component")
	}
	if value, _ := d.cut("apiServer.timeoutForControlPlane"); value != nil {
		m.role(bootstrap.RoleControlPlane).addTimeout("InitConfiguration", "controlPlaneComponentHealthCheck", value.Value)
	}
}

func (m *Import) addSubnets(field string, target *[]netip.Prefix, list string, from place) {
	if list == "" {
		return
	}
	var subnets []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		subnet, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			m.valueNeeded(field, "in "+from.String()+" is no list of subnets", "write it like [10.244.0.0/16]")
			return
		}
		subnets = append(subnets, subnet.Masked())
	}
	mergeList(m, field, target, subnets, from)
}

const (
	usualRegistry  = "registry.k8s.io"
	frozenRegistry = "k8s.gcr.io"
)

func (m *Import) registryFrozen(field string, from place) {
	m.report(checks.ImageRegistryGone.As(bootstrap.SeverityWarning).Finding(field,
		"in "+from.String()+" is "+frozenRegistry+", which has had no new image since 2023", noAction+"; cluster.yaml uses "+usualRegistry))
}

func (m *Import) addImageRepository(repository string, from place) {
	if repository == frozenRegistry {
		m.registryFrozen("imageRepository", from)
		repository = usualRegistry
	}
	mergeValue(m, "imageRepository", &m.cluster.ImageRepository, repository, from)
}

// finishKubeadm leaves out the defaults. They are kept until now so that a later source cannot override them.
func (m *Import) finishKubeadm() {
	m.kubeadm.drop(defaultCluster)
	m.cluster.ClusterConfiguration = m.kubeadm.nested()
	if m.cluster.ImageRepository == usualRegistry {
		m.cluster.ImageRepository = ""
	} else if m.cluster.ImageRepository != "" {
		m.valueNeeded("imageRepository", "served kubeadm's images alone, and now serves the addons' too",
			"copy there what `kubeadm-vsphere images` lists, or move the key under clusterConfiguration")
	}
}

// filterComponent takes secrets, and what belongs to one node or to the in-tree provider, out of a component's settings.
func (m *Import) filterComponent(d document, settings fields, component string) {
	field, cloudConfig := component+".extraArgs", ""
	from := d.place(field)
	args := take[[]kubeadm.Arg](settings, field)
	for i := range args {
		for _, gate := range controlplane.InTreeGates {
			if rest := controlplane.DropItem(args[i].Value, gate); args[i].Name == gatesFlag && rest != args[i].Value {
				args[i].Value = rest
				m.inTreeGate(field+": "+gate, from)
			}
		}
	}
	putList(settings, field, slices.DeleteFunc(args, func(arg kubeadm.Arg) bool {
		switch subject := field + ": " + arg.Name; {
		case arg.Name == gatesFlag && arg.Value == "":
		case arg.Name == "cloud-provider" && arg.Value == "vsphere":
			m.usesInTree(subject, from)
		case arg.Name == "cloud-config":
			cloudConfig = arg.Value
			m.notImported(subject, from, "only the in-tree provider reads it", importInTreeFile)
		case arg.Name == "cloud-provider" && (component == "apiServer" || arg.Value != "external"):
			m.notImported(subject, from, "an external provider does not need it, and from 1.33 on it stops the API server", noAction)
		case arg.Name == "advertise-address" && component == "apiServer":
			m.perNode(subject, from)
		case isOneNodesFlag(arg.Name, arg.Value):
			m.oneNodesValue(subject, from)
		case redact.IsSecret(arg.Name, arg.Value):
			m.secretLeftOut(subject, from)
		default:
			return false
		}
		return true
	}))

	field = component + ".extraVolumes"
	putList(settings, field, slices.DeleteFunc(take[[]kubeadm.HostPathMount](settings, field), func(mount kubeadm.HostPathMount) bool {
		if cloudConfig != "" && mount.MountPath == cloudConfig {
			m.notImported(field+": "+mount.Name, d.place(field), "it mounts the in-tree provider's file", noAction)
		}
		return cloudConfig != "" && mount.MountPath == cloudConfig
	}))

	field = component + ".extraEnvs"
	putList(settings, field, slices.DeleteFunc(take[[]corev1.EnvVar](settings, field), func(variable corev1.EnvVar) bool {
		switch subject := field + ": " + variable.Name; {
		case redact.IsSecret(variable.Name, variable.Value):
			m.secretLeftOut(subject, d.place(field))
		case isOneNodesVariable(variable):
			m.oneNodesValue(subject, d.place(field))
		default:
			return false
		}
		return true
	}))
}

const gatesFlag = "feature-gates"

func (m *Import) inTreeGate(subject string, from place) {
	m.notImported(subject, from, "it keeps the in-tree provider alive, and later releases refuse it",
		"`kubeadm-vsphere migrate` takes it out of the cluster")
}
