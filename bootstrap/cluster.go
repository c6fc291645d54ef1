package bootstrap

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

// Cluster is the content of cluster.yaml. It never holds a password.
type Cluster struct {
	// The version of this format: kubeadm-vsphere.dev/v1alpha1.
	APIVersion string `json:"apiVersion"`
	// Always Cluster.
	Kind string `json:"kind"`
	// The cluster's name, which becomes kubeadm's clusterName.
	Name string `json:"name"`
	// The Kubernetes release, such as v1.34.3. The v is optional.
	KubernetesVersion string `json:"kubernetesVersion"`
	// The vCenters that hold the nodes.
	VCenters []VCenter `json:"vcenters"`
	// How the API server is reached.
	ControlPlane ControlPlane `json:"controlPlane"`
	// Groups of alike nodes. A VM joins the first pool that matches its name.
	Pools []Pool `json:"pools"`
	// Which addresses nodes, pods and services use.
	Network Network `json:"network,omitzero"`
	// Where Node names come from: hostname (the guest's, in lower case; the default) or vm.
	NodeNames NodeNames `json:"nodeNames,omitempty"`
	// Exceptions for single VMs.
	Nodes []NodeOverride `json:"nodes,omitempty"`
	// The vSphere tag categories that give each Node its region and zone.
	Zones *Zones `json:"zones,omitempty"`
	// KubeletConfiguration fields for every node.
	Kubelet Settings `json:"kubelet,omitempty" settings:"kubelet"`
	// Fields of kubeadm's ClusterConfiguration. extraArgs merge by name.
	ClusterConfiguration Settings `json:"clusterConfiguration,omitempty" settings:"kubeadm"`
	// KubeProxyConfiguration fields.
	KubeProxy Settings `json:"kubeProxy,omitempty" settings:"kube-proxy"`
	// Encrypts Secrets in etcd. The key is made on a control plane, and is in no bundle.
	EncryptSecrets bool `json:"encryptSecrets,omitempty"`
	// Keeps backups on each control plane, on a timer.
	Backups *Backups `json:"backups,omitempty"`
	// Runs the node agent that `kubelet rollout` needs.
	DynamicKubeletConfig bool `json:"dynamicKubeletConfig,omitempty"`
	// Lets a VM that `apply` has not listed join by token alone. The folders are then not enforced.
	OpenJoin bool `json:"openJoin,omitempty"`
	// After init, leaves the addons to a GitOps agent and writes only Secrets and live state.
	GitOps bool `json:"gitOps,omitempty"`
	// Runs `recover --watch` on the control planes, with the addons' vCenter login. It frees the volumes of a node that is powered off.
	RecoverWatch bool `json:"recoverWatch,omitempty"`
	// With recoverWatch, lets the watcher power off a VM that runs while its node has been silent for five minutes and holds volumes.
	Fencing bool `json:"fencing,omitempty"`
	// The proxy through which the addons reach vCenter, and hosts that this tool prepares get their packages and images.
	HTTPProxy *HTTPProxy `json:"httpProxy,omitempty"`
	// The vSphere CSI driver. Present means on.
	CSI *CSI `json:"csi,omitempty"`
	// A mirror that replaces the registry of every image.
	ImageRepository string `json:"imageRepository,omitempty"`
	// Replaces single addon images: the last part of an image's name, such as
	// cloud-provider-vsphere, to the whole reference to use. imageRepository does not apply to these.
	Images map[string]string `json:"images,omitempty"`
	// Files or kustomize folders to install with the addons. Their pods gain the bootstrap toleration.
	Manifests []string `json:"manifests,omitempty"`
	// Kustomize patches, on any addon or kubeadm document.
	Patches []Patch `json:"patches,omitempty"`
	// Ids of checks to ignore in every command: an error becomes a warning, as with --ignore-checks, and a warning is not shown.
	IgnoreChecks []string `json:"ignoreChecks,omitempty"`
	// How `plan` and `up` reach the nodes. What is not set here is as plain `ssh` would have it.
	SSH SSH `json:"ssh,omitzero"`
	// Where the nodes get their packages. By default that is apt or dnf, and the Kubernetes project's repository for the minor release.
	Install Install `json:"install,omitzero"`

	// Source is where the cluster was read from.
	Source Source `json:"-"`
}

// Backups says how often each control plane writes an archive for `restore`, and how many it keeps.
type Backups struct {
	// The time between two backups, such as 6h. At least 1m.
	Every string `json:"every"`
	// How many archives each control plane keeps. The oldest goes only after a good new one.
	Keep int `json:"keep"`
	// An existing folder on the control planes, such as a mounted share. By default /var/lib/kubeadm-vsphere/backups/scheduled.
	Directory string `json:"directory,omitempty"`
	// An age public key, age1..., to encrypt the archives to.
	Recipient string `json:"recipient,omitempty"`
}

// SSH says how the nodes are reached.
type SSH struct {
	// The user to log in as. Any other than root needs sudo without a password.
	User string `json:"user,omitempty"`
	// The port of the nodes' SSH servers.
	Port int `json:"port,omitempty"`
	// The private key to log in with. It is never read by this tool, nor copied.
	IdentityFile string `json:"identityFile,omitempty"`
	// A file to use in place of ~/.ssh/config.
	ConfigFile string `json:"configFile,omitempty"`
}

// Install says where the nodes get their packages.
type Install struct {
	// A mirror with the layout of the Kubernetes project's repositories: the URL below which core:/stable:/v1.34 is.
	Repository string `json:"repository,omitempty"`
	// A shell command to run on the node in place of apt and dnf, as --install-command. It goes into the bundle, so it must hold no secret.
	Command string `json:"command,omitempty"`
}

// VCenter is one vCenter and the part of it that belongs to the cluster.
type VCenter struct {
	// The vCenter's host, host:port, or the URL that govc takes.
	Server string `json:"server"`
	// The HTTPS port; 443 by default.
	Port int `json:"port,omitempty"`
	// Inventory paths of VM folders. Only VMs below them, vApps included, can be nodes.
	Folders []string `json:"folders"`
	// Pins the certificate by its SHA-256 or SHA-1 digest.
	Thumbprint string `json:"thumbprint,omitempty"`
	// A PEM file with the authorities to trust in place of the system's.
	CAFile string `json:"caFile,omitempty"`
	// Turns certificate verification off.
	Insecure bool `json:"insecure,omitempty"`
	// A YAML file with user and password. Without it they come from the environment, then from a prompt.
	CredentialsFile string `json:"credentialsFile,omitempty"`
	// Like credentialsFile, for the account that the cloud provider and the CSI driver use, if it is another.
	AddonCredentialsFile string `json:"addonCredentialsFile,omitempty"`
	// Like credentialsFile, for the account that makes and destroys the VMs of machines, if it is another. It never leaves the workstation.
	MachineCredentialsFile string `json:"machineCredentialsFile,omitempty"`
	// Like credentialsFile, for an account that may only read and power off. fencing needs it.
	FencingCredentialsFile string `json:"fencingCredentialsFile,omitempty"`
	// The server's address, given to the addons as a host alias where no DNS knows its name.
	Address netip.Addr `json:"address,omitzero"`
	// Datacenters that the addons search besides those of the folders.
	Datacenters []string `json:"datacenters,omitempty"`
}

// ControlPlane says how the API server is reached.
type ControlPlane struct {
	// The address or name that all nodes use, with a port that defaults to 6443.
	Endpoint string `json:"endpoint"`
	// Lets kube-vip, as a static pod, hold the endpoint's address.
	KubeVIP bool `json:"kubeVIP,omitempty"`
	// Files, such as an audit policy, that every control plane component finds at /etc/kubernetes/vsphere/files/NAME. They go into the bundle.
	Files *[]string `json:"files,omitempty"` // a pointer, so that this type stays comparable
}

// Pool is a group of alike nodes.
type Pool struct {
	// The pool's name.
	Name string `json:"name"`
	// control-plane, or worker (the default).
	Role Role `json:"role,omitempty"`
	// Globs for the names of the pool's VMs, such as "w-*".
	VMs []string `json:"vms"`
	// Node labels. Those that a kubelet may not set on itself are left to `apply`.
	Labels map[string]string `json:"labels,omitempty"`
	// Node taints, added to kubeadm's own.
	Taints []Taint `json:"taints,omitempty"`
	// KubeletConfiguration fields for this pool, over the cluster's.
	Kubelet Settings `json:"kubelet,omitempty" settings:"kubelet"`
	// Has `up` make the pool's VMs from a template, in the first folder of the first vCenter.
	Machines *Machines `json:"machines,omitempty"`
}

// Role is a node's part in the cluster.
type Role string

// The roles.
const (
	RoleControlPlane Role = "control-plane"
	RoleWorker       Role = "worker"
)

// Taint is a Node taint.
type Taint struct {
	// The taint's key.
	Key string `json:"key"`
	// The taint's value.
	Value string `json:"value,omitempty"`
	// NoSchedule, PreferNoSchedule or NoExecute.
	Effect corev1.TaintEffect `json:"effect"`
}

// Network says which addresses nodes, pods and services use.
type Network struct {
	// The subnets of the node IPs. Needed only where a VM offers a choice.
	NodeSubnets []netip.Prefix `json:"nodeSubnets,omitempty"`
	// The port group of the node IPs, in place of nodeSubnets.
	NodeNetwork string `json:"nodeNetwork,omitempty"`
	// Subnets whose addresses become a Node's ExternalIP, and never its node IP unless they are in nodeSubnets too.
	ExternalSubnets []netip.Prefix `json:"externalSubnets,omitempty"`
	// Subnets whose addresses a Node never uses.
	ExcludeSubnets []netip.Prefix `json:"excludeSubnets,omitempty"`
	// The pods' subnets, one for each IP family. With a plugin they are 10.244.0.0/16 and fd00:10:244::/56 by default.
	// Otherwise, without them, the network addon assigns pod addresses on its own.
	PodSubnets []netip.Prefix `json:"podSubnets,omitempty"`
	// The services' subnets; 10.96.0.0/12 by default. Their IP families, in order, are the nodes' families.
	ServiceSubnets []netip.Prefix `json:"serviceSubnets,omitempty"`
	// The pod network to install: flannel. Any other goes under manifests.
	Plugin NetworkPlugin `json:"plugin,omitempty"`
	// Settings for the plugin flannel.
	Flannel Flannel `json:"flannel,omitzero"`
}

// NetworkPlugin is a pod network that is built in.
type NetworkPlugin string

// PluginFlannel is Flannel.
const PluginFlannel NetworkPlugin = "flannel"

// Flannel holds the settings of the built-in Flannel.
type Flannel struct {
	// vxlan (the default), or host-gw, which has no overlay and needs all nodes on one subnet.
	Backend FlannelBackend `json:"backend,omitempty"`
}

// FlannelBackend is how Flannel carries packets between nodes.
type FlannelBackend string

// The backends.
const (
	FlannelVXLAN  FlannelBackend = "vxlan"
	FlannelHostGW FlannelBackend = "host-gw"
)

// NodeNames says where Node names come from.
type NodeNames string

// The sources of Node names.
const (
	NamesFromHostname NodeNames = "hostname"
	NamesFromVM       NodeNames = "vm"
)

// NodeOverride is an exception for one VM.
type NodeOverride struct {
	// The VM's name or inventory path.
	VM string `json:"vm"`
	// The Node's name.
	Name string `json:"name,omitempty"`
	// The node IPs, at most one for each IP family.
	IPs []netip.Addr `json:"ips,omitempty"`
}

// Zones names the vSphere tag categories of regions and zones.
type Zones struct {
	// The category whose tags are regions.
	RegionCategory string `json:"regionCategory"`
	// The category whose tags are zones.
	ZoneCategory string `json:"zoneCategory"`
}

// HTTPProxy is the proxy of the addons and the hosts.
type HTTPProxy struct {
	// The proxy's URL, without a password.
	URL string `json:"url"`
	// Hosts, domains and subnets to reach directly, besides the cluster's own.
	NoProxy []string `json:"noProxy,omitempty"`
}

// Patch is a kustomize patch: a strategic merge patch or a list of JSON patch operations.
type Patch struct {
	// The patch itself.
	Patch string `json:"patch,omitempty"`
	// A file that holds the patch.
	Path string `json:"path,omitempty"`
	// The documents to patch. A strategic merge patch may name its own.
	Target *PatchTarget `json:"target,omitempty"`
}

// PatchTarget selects documents as kustomize does.
type PatchTarget struct {
	// The API group.
	Group string `json:"group,omitempty"`
	// The API version.
	Version string `json:"version,omitempty"`
	// The kind.
	Kind string `json:"kind,omitempty"`
	// A regular expression for the name.
	Name string `json:"name,omitempty"`
	// A regular expression for the namespace.
	Namespace string `json:"namespace,omitempty"`
	// A label selector.
	LabelSelector string `json:"labelSelector,omitempty"`
	// A selector over annotations.
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}
