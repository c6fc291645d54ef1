package phases

import (
	"net/netip"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/join"
)

// Prepare does all that comes before kubeadm, for people who run kubeadm themselves.
func Prepare() Workflow[*NodeRun] {
	return Workflow[*NodeRun]{
		{Name: "identify", Summary: "Find which VM this is", Required: true, Run: identifyToPrepare},
		{Name: "preflight", Summary: "Check this host and the endpoint", Run: preflightNode},
		{Name: "write", Summary: "Write kubeadm and kubelet files", Run: writeForKubeadm},
	}
}

// Init starts a cluster on this VM.
func Init() Workflow[*NodeRun] {
	return Workflow[*NodeRun]{
		{Name: "identify", Summary: "Find which VM this is", Required: true, Run: identifyToInit},
		{Name: "preflight", Summary: "Check this host and the endpoint", Run: preflightNode},
		{Name: "account", Summary: "Find the vCenter account for the addons", Run: findAddonAccounts},
		{Name: "write", Summary: "Write kubeadm and kubelet files", Run: writeNodeFiles},
		{Name: "kubeadm", Summary: "Run kubeadm init", Run: kubeadmInit},
		{Name: "addons", Summary: "Install the Secrets and addons", Run: installAddons},
		{Name: "services", Summary: "Enable the kubelet, and the systemd units that cluster.yaml asks for", Run: enableNodeServices},
		{Name: "verify", Summary: "Wait for the right provider ID and address", Run: verifyNewNode},
	}
}

// Join adds this VM to an existing cluster.
func Join() Workflow[*NodeRun] {
	return Workflow[*NodeRun]{
		{Name: "identify", Summary: "Find which VM this is", Required: true, Run: identifyToJoin},
		{Name: "preflight", Summary: "Check this host and the cluster", Run: preflightNode},
		{Name: "write", Summary: "Write kubeadm and kubelet files", Run: writeNodeFiles},
		{Name: "kubeadm", Summary: "Run kubeadm join", Run: kubeadmJoin},
		{Name: "services", Summary: "Enable the kubelet, and the systemd units that cluster.yaml asks for", Run: enableNodeServices},
		{Name: "verify", Summary: "Wait for the right provider ID and address", Run: verifyNewNode},
	}
}

// NodeRun is one run of [Prepare], [Init] or [Join]. Close it afterwards.
type NodeRun struct {
	Options
	// Root is a copy of a node's files to work on in place of this machine. Init and Join then need DryRun.
	Root string
	// Node is the Node's name. It must agree with the VM's UUID.
	Node string
	// KubeadmArgs are further flags for kubeadm.
	KubeadmArgs []string
	// SecretsFile holds the output of the secrets command, for Init. Without it the accounts come from the usual places.
	SecretsFile string

	// Endpoint, Token, CACertHashes and CertificateKey are the arguments of kubeadm join.
	// With an Endpoint and no Config, Topology or Bundle, the plan comes from the cluster.
	Endpoint       string
	Token          bootstrap.Secret
	CACertHashes   []string
	CertificateKey bootstrap.Secret
	// ControlPlane and Pool must agree with the plan. With openJoin, Pool is that of an unlisted VM.
	ControlPlane bool
	Pool         string

	// Result and Findings grow as the phases run.
	Result   NodeResult
	Findings bootstrap.Findings

	frame
	self *join.NodeSetup
	// planFromCluster says that no plan was named, so it is the cluster's join configuration.
	planFromCluster bool
	accounts        []bootstrap.Account
	cluster         *kube.Client
}

// NodeResult says which node a VM is, and what a run did to it.
type NodeResult struct {
	Node       string         `json:"node"`
	Role       bootstrap.Role `json:"role"`
	Pool       string         `json:"pool"`
	ProviderID string         `json:"providerID"`
	IPs        []netip.Addr   `json:"ips"`
	// Changed is false for a run that found everything done. In a dry run it says whether anything would change.
	Changed bool `json:"changed"`
	// Joined is true once kubeadm has finished on the node, and Verified once its Node was seen to be as planned.
	Joined   bool `json:"joined"`
	Verified bool `json:"verified"`
	// Command is the shell command that is to follow Prepare, if kubeadm can be run.
	Command string `json:"command,omitempty"`
}
