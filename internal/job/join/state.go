package join

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// attempt exists from just before kubeadm starts until it has succeeded. It
// tells what this tool has left half done from what somebody else has.
type attempt struct {
	Action     Action `json:"action"`
	Node       string `json:"node"`
	ProviderID string `json:"providerID"`
	Endpoint   string `json:"endpoint"`
}

var attemptState = host.State[attempt]{Name: "unfinished.json", Version: 1}

// preflightFiles are the files of kubeadm's that its preflight checks stop at.
var preflightFiles = []string{
	host.KubeletKubeconfig, host.BootstrapKubeletKubeconfig, host.APIServerManifest, host.EtcdManifest,
	host.ManifestsDir + "/kube-controller-manager.yaml", host.ManifestsDir + "/kube-scheduler.yaml",
}

// State is how far kubeadm has come on a node, going by what is on its disk.
type State struct {
	// kubelet is nil until the kubelet has a certificate and kubeadm has configured it.
	kubelet   *host.Kubeconfig
	leftovers []string
	// attempt is nil unless a run of this tool was cut short and has left something behind.
	attempt *attempt
}

// ReadState brings State up to date.
func (n *NodeSetup) ReadState() error {
	h := n.Host
	n.State = State{leftovers: slices.DeleteFunc(slices.Clone(preflightFiles), func(name string) bool { return !h.Exists(name) })}
	if kubeconfig, err := h.ReadKubeconfig(host.KubeletKubeconfig); err == nil && h.Exists(host.KubeletFlagsEnv) {
		n.kubelet = &kubeconfig
	}
	attempt, found, err := attemptState.Read(h)
	// After kubeadm reset the record of the attempt is all that is left, and it counts for nothing.
	if found && (len(n.leftovers) > 0 || h.Exists(host.CACertificate)) {
		n.attempt = &attempt
	}
	return err
}

// Member reports whether the kubelet can log in to a cluster.
func (s State) Member() bool { return s.kubelet != nil }

// Finished reports whether nothing is left for kubeadm to do.
func (s State) Finished() bool { return s.Member() && s.attempt == nil }

// Attempted returns the action that was cut short, or nothing.
func (s State) Attempted() Action {
	if s.attempt == nil {
		return ""
	}
	return s.attempt.Action
}

// HasLeftovers reports whether kubeadm has written any of the files that it would not write over.
func (s State) HasLeftovers() bool { return len(s.leftovers) > 0 }

// ForgetResetAttempt removes an attempt that counts for nothing, before the files of a plain kubeadm make it count again.
func (n *NodeSetup) ForgetResetAttempt() error {
	if n.attempt != nil {
		return nil
	}
	return attemptState.Remove(n.Host)
}

func (n *NodeSetup) newAttempt() attempt {
	return attempt{Action: n.Action, Node: n.Name, ProviderID: n.ProviderID, Endpoint: n.Cluster.ControlPlane.Endpoint}
}

const startOver = "to start over and lose what is on this node, run `kubeadm-vsphere host reset` first"

// CheckState returns the refusal for a node that kubeadm has made into something else, or has begun to.
func (n *NodeSetup) CheckState() error {
	if err := n.CheckPlace(); err != nil || !n.Finished() || kubelet.KubeadmFlag(n.Host, "provider-id") == n.ProviderID {
		return err
	}
	return refuse(checks.NodeInUse.Finding(n.Name, "has already joined, but its kubelet is not started with --provider-id="+n.ProviderID,
		"take the node over with `kubeadm-vsphere migrate`; "+
			"if this VM is a clone of a node, run `kubeadm reset` on it while it is off the network"))
}

// CheckPlace is CheckState, except that it takes a member whose kubelet others have set up.
func (n *NodeSetup) CheckPlace() error {
	inUse := func(message, fix string) error { return refuse(checks.NodeInUse.Finding(n.Name, message, fix)) }
	switch a := n.attempt; {
	case a != nil && *a != n.newAttempt():
		return inUse(
			fmt.Sprintf("has an unfinished `kubeadm %s` as Node %s (%s) for the endpoint %s", a.Action, a.Node, a.ProviderID, a.Endpoint),
			fmt.Sprintf("finish it with the `kubeadm-vsphere %s` command that began it; %s", a.Action, startOver))
	case a != nil:
		return nil
	case !n.Member() && len(n.leftovers) > 0:
		return inUse("has files of a kubeadm run that this tool did not start and that has not finished: "+term.List(n.leftovers),
			"finish that run with kubeadm; "+startOver)
	case !n.Member():
		return nil
	case n.kubelet.NodeName != n.Name:
		return inUse(fmt.Sprintf("has already joined as Node %s, and a Node cannot be renamed", n.kubelet.NodeName),
			fmt.Sprintf("keep that name with nodes: [{vm: ..., name: %s}] in cluster.yaml; %s", n.kubelet.NodeName, startOver))
	case !n.talksToThisCluster(n.kubelet.Server):
		return inUse(fmt.Sprintf("has already joined the cluster at %s, not %s", n.kubelet.Server, n.Cluster.ControlPlane.Endpoint),
			"check that this is the VM and the cluster that you meant; "+startOver)
	case n.IsControlPlane() && !n.Host.Exists(host.APIServerManifest) && n.Host.Exists(host.CAKey):
		return inUse("has joined as a control plane, and has no "+host.APIServerManifest,
			"put that file back; after an upgrade that was cut short, `kubeadm-vsphere upgrade restore` there does")
	case n.IsControlPlane() != n.Host.Exists(host.APIServerManifest):
		return inUse(fmt.Sprintf("has already joined, and not as the %s that pool %s makes it", n.Pool.Role, n.Pool.Name),
			"correct the pools in cluster.yaml; "+startOver)
	}
	return nil
}

// talksToThisCluster also accepts a control plane's own API server, which newer releases point its kubelet at.
func (n *NodeSetup) talksToThisCluster(server string) bool {
	parsed, err := url.Parse(server)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(parsed.Hostname())
	return identity.IsEndpoint(server, n.Cluster) || n.IsControlPlane() && slices.Contains(n.IPs, address)
}
