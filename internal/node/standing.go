package node

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Action is the kubeadm command that makes the node.
type Action string

// The actions.
const (
	Init Action = "init"
	Join Action = "join"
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

// obstacles are the files of kubeadm's that its preflight checks stop at.
var obstacles = []string{
	host.KubeletKubeconfig, host.BootstrapKubeletKubeconfig, host.APIServerManifest, host.EtcdManifest,
	host.ManifestsDir + "/kube-controller-manager.yaml", host.ManifestsDir + "/kube-scheduler.yaml",
}

// Standing is how far kubeadm has come on a node, going by what is on its disk.
type Standing struct {
	// kubelet is nil until the kubelet has a certificate and kubeadm has configured it.
	kubelet   *credentials
	leftovers []string
	// attempt is nil unless a run of this tool was cut short and has left something behind.
	attempt *attempt
}

// Inspect reads a node's standing.
func Inspect(h *host.Host) (Standing, error) {
	var s Standing
	if kubelet, err := readCredentials(h, host.KubeletKubeconfig); err == nil && h.Exists(host.KubeletFlagsEnv) {
		s.kubelet = &kubelet
	}
	s.leftovers = slices.DeleteFunc(slices.Clone(obstacles), func(name string) bool { return !h.Exists(name) })
	attempt, found, err := attemptState.Read(h)
	// After kubeadm reset the note is all that is left, and it counts for nothing.
	if found && (len(s.leftovers) > 0 || h.Exists(host.CACertificate)) {
		s.attempt = &attempt
	}
	return s, err
}

// Member reports whether the kubelet can log in to a cluster.
func (s Standing) Member() bool { return s.kubelet != nil }

// Finished reports whether nothing is left for kubeadm to do.
func (s Standing) Finished() bool { return s.Member() && s.attempt == nil }

// ForgetResetAttempt removes a note that counts for nothing, before the files of a plain kubeadm make it count again.
func (l *Local) ForgetResetAttempt(s Standing) error {
	if s.attempt != nil {
		return nil
	}
	return attemptState.Remove(l.Host)
}

func (l *Local) attempt(action Action) attempt {
	return attempt{Action: action, Node: l.Name, ProviderID: l.ProviderID, Endpoint: l.Cluster.ControlPlane.Endpoint}
}

const startOver = "to start over and lose what is on this node, run `kubeadm reset` first"

// Obstacle returns the refusal for a node that kubeadm has made into something else, or has begun to.
func (l *Local) Obstacle(s Standing, action Action) error {
	inUse := func(message, fix string) error { return refuse(checks.NodeInUse.Finding(l.Name, message, fix)) }
	switch a := s.attempt; {
	case a != nil && *a != l.attempt(action):
		return inUse(fmt.Sprintf("has an unfinished `kubeadm %s` as Node %s (%s) for the endpoint %s", a.Action, a.Node, a.ProviderID, a.Endpoint),
			fmt.Sprintf("finish it with the `kubeadm-vsphere %s` command that began it; %s", a.Action, startOver))
	case a != nil:
		return nil
	case !s.Member() && len(s.leftovers) > 0:
		return inUse("has files of a kubeadm run that this tool did not start and that has not finished: "+term.List(s.leftovers),
			"finish that run with kubeadm; "+startOver)
	case !s.Member():
		return nil
	case s.kubelet.node != l.Name:
		return inUse(fmt.Sprintf("has already joined as Node %s, and a Node cannot be renamed", s.kubelet.node),
			fmt.Sprintf("keep that name with nodes: [{vm: ..., name: %s}] in cluster.yaml; %s", s.kubelet.node, startOver))
	case !l.talksToThisCluster(s.kubelet.config.Host):
		return inUse(fmt.Sprintf("has already joined the cluster at %s, not %s", s.kubelet.config.Host, l.Cluster.ControlPlane.Endpoint),
			"check that this is the VM and the cluster that you meant; "+startOver)
	case l.IsControlPlane() != l.Host.Exists(host.APIServerManifest):
		return inUse(fmt.Sprintf("has already joined, and not as the %s that pool %s makes it", l.Pool.Role, l.Pool.Name),
			"correct the pools in cluster.yaml; "+startOver)
	case !l.kubeletIsPinned():
		return inUse("has already joined, but its kubelet is not started with --provider-id="+l.ProviderID,
			"take the node over with `kubeadm-vsphere migrate`; if this VM is a clone of a node, run `kubeadm reset` on it while it is off the network")
	}
	return nil
}

// talksToThisCluster also accepts a control plane's own API server, which newer releases point its kubelet at.
func (l *Local) talksToThisCluster(server string) bool {
	parsed, err := url.Parse(server)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(parsed.Hostname())
	return strings.EqualFold(parsed.Host, l.Cluster.ControlPlane.Endpoint) || l.IsControlPlane() && slices.Contains(l.IPs, address)
}

func (l *Local) kubeletIsPinned() bool {
	return l.kubeadmFlag("provider-id") == l.ProviderID
}

// kubeadmFlag returns a flag from the file that kubeadm writes for the kubelet.
func (l *Local) kubeadmFlag(name string) string {
	flags, _ := l.Host.ReadText(host.KubeletFlagsEnv)
	match := regexp.MustCompile(`--` + name + `=([^\s"']+)`).FindSubmatch(flags)
	if match == nil {
		return ""
	}
	return string(match[1])
}
