package importer

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

const apiServerPort = 6443

// role is what kubeadm's files say about the nodes of one role.
type role struct {
	labels  map[string]string
	taints  []bootstrap.Taint
	kubelet kubeletSettings
	// flags are kubelet flags that have no field.
	flags map[string]string
	// rest holds, by kind of document, the settings that become a patch.
	rest map[string]fields
}

func (m *Import) role(name bootstrap.Role) *role {
	if m.roles[name] == nil {
		m.roles[name] = &role{labels: map[string]string{}, kubelet: kubeletSettings{}, flags: map[string]string{}, rest: map[string]fields{}}
	}
	return m.roles[name]
}

func (r *role) patch(kind string) fields {
	if r.rest[kind] == nil {
		r.rest[kind] = fields{}
	}
	return r.rest[kind]
}

// defaultNode holds kubeadm's defaults, which `kubeadm config print` writes out.
var defaultNode = map[string]string{
	"nodeRegistration.imagePullPolicy": `"IfNotPresent"`,
	"nodeRegistration.imagePullSerial": "true",
	"caCertPath":                       `"/etc/kubernetes/pki/ca.crt"`,
	"localAPIEndpoint.bindPort":        "6443", "controlPlane.localAPIEndpoint.bindPort": "6443",
	"timeouts.controlPlaneComponentHealthCheck": `"4m0s"`, "timeouts.discovery": `"5m0s"`, "timeouts.etcdAPICall": `"2m0s"`,
	"timeouts.kubeletHealthCheck": `"4m0s"`, "timeouts.kubernetesAPICall": `"1m0s"`, "timeouts.tlsBootstrap": `"5m0s"`,
	"timeouts.upgradeManifests": `"5m0s"`,
}

// addTimeout carries a time limit that v1beta4 moved under timeouts.
func (r *role) addTimeout(kind, name, value string) {
	if limit, err := time.ParseDuration(value); err == nil {
		value = limit.String()
	}
	if name = "timeouts." + name; defaultNode[name] != strconv.Quote(value) {
		r.patch(kind)[name] = encode(value)
	}
}

func (m *Import) addInit(d document) {
	m.cutJoinSecrets(d, "bootstrapTokens", "certificateKey")
	m.listArguments(d, "nodeRegistration.kubeletExtraArgs")
	settings := decode[kubeadm.InitConfiguration](m, d, "kubeadm")
	if address := take[string](settings, "localAPIEndpoint.advertiseAddress"); address != "" {
		port := cmp.Or(string(settings["localAPIEndpoint.bindPort"]), strconv.Itoa(apiServerPort))
		m.endpoints = append(m.endpoints, net.JoinHostPort(address, port))
		m.perNode("localAPIEndpoint.advertiseAddress", d.place("localAPIEndpoint.advertiseAddress"))
	}
	m.addRegistration(d, settings, bootstrap.RoleControlPlane)
}

func (m *Import) addJoin(d document) {
	name := bootstrap.RoleWorker
	if node := d.node("controlPlane"); node != nil && node.ShortTag() != "!!null" {
		name = bootstrap.RoleControlPlane
	}
	if endpoint, _ := d.cut("discovery.bootstrapToken.apiServerEndpoint"); endpoint != nil {
		m.endpoints = slices.Insert(m.endpoints, 0, endpoint.Value)
	}
	if limit, _ := d.cut("discovery.timeout"); limit != nil {
		m.role(name).addTimeout("JoinConfiguration", "discovery", limit.Value)
	}
	m.cutJoinSecrets(d, "discovery", "controlPlane.certificateKey")
	m.listArguments(d, "nodeRegistration.kubeletExtraArgs")
	settings := decode[kubeadm.JoinConfiguration](m, d, "kubeadm")
	if field := "controlPlane.localAPIEndpoint.advertiseAddress"; take[string](settings, field) != "" {
		m.perNode(field, d.place(field))
	}
	m.addRegistration(d, settings, name)
}

func (m *Import) addUpgrade(d document) {
	settings := decode[kubeadm.UpgradeConfiguration](m, d, "kubeadm")
	for _, field := range []string{"apply.kubernetesVersion", "diff.kubernetesVersion", "plan.kubernetesVersion"} {
		if take[string](settings, field) != "" {
			m.notImported(field, d.place(field), "an upgrade goes to cluster.yaml's kubernetesVersion", "set that when you upgrade")
		}
	}
	m.addRest(d, settings, bootstrap.RoleControlPlane)
}

// cutJoinSecrets removes them before decoding, so that no message can quote one.
func (m *Import) cutJoinSecrets(d document, names ...string) {
	for _, field := range names {
		if value, from := d.cut(field); value != nil {
			m.notImported(field, from,
				"tokens and keys are given on the node, and never stored",
				"use `kubeadm-vsphere token` when a node is to join")
		}
	}
}

func (m *Import) addRegistration(d document, settings fields, name bootstrap.Role) {
	const prefix = "nodeRegistration."
	role := m.role(name)
	if take[string](settings, prefix+"name") != "" {
		m.perNode(prefix+"name", d.place(prefix+"name"))
	}
	if socket := take[string](settings, prefix+"criSocket"); strings.HasSuffix(socket, "/dockershim.sock") {
		m.notImported(prefix+"criSocket", d.place(prefix+"criSocket"),
			"Kubernetes 1.24 removed dockershim", noAction+"; kubeadm finds the node's container runtime")
	} else if !isDefaultSocket(socket) {
		settings[prefix+"criSocket"] = encode(socket)
	}
	for _, arg := range take[[]kubeadm.Arg](settings, prefix+"kubeletExtraArgs") {
		m.addFlag(kubelet.Flag{Name: strings.ReplaceAll(arg.Name, "_", "-"), Value: arg.Value}, d.place(prefix+"kubeletExtraArgs"), name)
	}

	_, listed := settings[prefix+"taints"]
	taints := take[[]corev1.Taint](settings, prefix+"taints")
	role.taints = lists.Union(role.taints, ownTaints(taints)...)
	if listed && name == bootstrap.RoleControlPlane && !slices.ContainsFunc(taints, isRoleTaint) {
		// A list without kubeadm's taint lets any pod run on the control planes.
		settings[prefix+"taints"] = encode(append([]bootstrap.Taint{}, ownTaints(taints)...))
	}
	m.addRest(d, settings, name)
}

// addRest keeps what is left of a document for a patch.
func (m *Import) addRest(d document, settings fields, name bootstrap.Role) {
	for _, field := range []string{"patches.directory", "apply.patches.directory", "node.patches.directory"} {
		if take[string](settings, field) != "" {
			m.notImported(field, d.place(field), "kubeadm takes one folder of patches, and the bundle has its own",
				"list each under patches, with a target such as {kind: Pod, name: kube-apiserver}")
		}
	}
	kind := d.Get("kind")
	m.mergeFields(kind, m.role(name).patch(kind), settings, d)
}

// addRolePatches gives the pools of a role what cluster.yaml has no key for.
func (m *Import) addRolePatches(name bootstrap.Role, pools []string) {
	role := m.role(name)
	var flags []kubeadm.Arg
	for _, flag := range slices.Sorted(maps.Keys(role.flags)) {
		flags = append(flags, kubeadm.Arg{Name: flag, Value: role.flags[flag]})
	}
	putList(role.patch("JoinConfiguration"), "nodeRegistration.kubeletExtraArgs", flags)
	if name == bootstrap.RoleControlPlane {
		putList(role.patch("InitConfiguration"), "nodeRegistration.kubeletExtraArgs", flags)
	}
	for _, kind := range slices.Sorted(maps.Keys(role.rest)) {
		role.rest[kind].drop(defaultNode)
		m.addPatch(kubeadm.SchemeGroupVersion.String(), kind, role.rest[kind], pools...)
	}
}

// isDefaultSocket reports whether kubeadm would find that socket by itself.
func isDefaultSocket(socket string) bool {
	return socket == "" || strings.TrimPrefix(strings.TrimPrefix(socket, "unix://"), "/var") == "/run/containerd/containerd.sock"
}

func isRoleTaint(taint corev1.Taint) bool {
	return (taint.Key == kube.LabelControlPlane || taint.Key == wellknown.MasterRole) && taint.Effect == corev1.TaintEffectNoSchedule
}

// ownTaints leaves out those that kubeadm and the controllers set.
func ownTaints(taints []corev1.Taint) []bootstrap.Taint {
	var own []bootstrap.Taint
	for _, taint := range taints {
		builtIn := strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasPrefix(taint.Key, "node.cloudprovider.kubernetes.io/")
		if !isRoleTaint(taint) && !builtIn {
			own = append(own, bootstrap.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return own
}
