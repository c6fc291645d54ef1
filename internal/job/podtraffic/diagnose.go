package podtraffic

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/probe"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// cause is why an attempt failed. Each is named only where those before it are ruled out.
type cause int

const (
	podGone cause = iota
	networkDown
	nodesApart
	policy
	rejected
	// undiagnosed is a time-out where the way between the nodes could not be tried.
	undiagnosed
	vanished
)

// evidence is what is looked up once an attempt has failed.
type evidence struct {
	state *clusterState
	// agentDown holds, for each node on which the pod network has a pod that is not ready, its DaemonSet.
	agentDown map[string]string
	// nodeAnswers says whether one node reaches another. A pair that could not be tried is absent.
	nodeAnswers map[nodePair]bool
	policy      string
}

type nodePair struct{ from, to string }

// diagnose gives one finding for each cause.
func (c Check) diagnose(ctx context.Context, failed []attempt, tried int) (_ bootstrap.Findings, err error) {
	var e evidence
	if e.state, err = c.read(ctx); err != nil {
		return nil, err
	}
	if e.agentDown, err = c.agentsDown(ctx); err != nil {
		return nil, err
	}
	if e.policy, err = c.filteringPolicy(ctx, failed[0].to); err != nil {
		return nil, err
	}
	e.nodeAnswers = c.probeNodes(ctx, e.state, failed)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	byCause := map[cause][]attempt{}
	for _, a := range failed {
		byCause[e.causeOf(a)] = append(byCause[e.causeOf(a)], a)
	}
	return lists.Map(slices.Sorted(maps.Keys(byCause)), func(why cause) bootstrap.Finding {
		return c.finding(why, byCause[why], tried, e)
	}), nil
}

func (e evidence) causeOf(a attempt) cause {
	stillThere := slices.ContainsFunc(e.state.pods, func(pod corev1.Pod) bool { return pod.Name == a.to.pod && kube.PodReady(&pod) })
	answers, tried := e.nodeAnswers[nodePair{a.from, a.to.node}]
	switch {
	case !stillThere:
		return podGone
	case e.agentDown[a.from] != "" || e.agentDown[a.to.node] != "":
		return networkDown
	// A pod that answers in any way shows that its node is reached, whatever a firewall does to the node's own ports.
	case tried && !answers && a.Ping != probe.Answered && a.TCP != probe.Refused:
		return nodesApart
	case e.policy != "":
		return policy
	case a.TCP != probe.TimedOut:
		return rejected
	case !tried && a.Ping != probe.Answered:
		return undiagnosed
	}
	return vanished
}

func (c Check) agentsDown(ctx context.Context) (map[string]string, error) {
	cluster, err := c.Client.Read(ctx, kube.DaemonSets, kube.Pods)
	if err != nil {
		return nil, err
	}
	down := map[string]string{}
	for _, w := range cluster.Workloads() {
		if w.Kind != kube.DaemonSets || manifest.PodNetwork(w.Pod) == "" {
			continue
		}
		for _, pod := range cluster.PodsOf(w) {
			if !kube.PodReady(pod) {
				down[pod.Spec.NodeName] = w.String()
			}
		}
	}
	return down, nil
}

// probeNodes tries the kubelet of each pod's node, at its node IP. A refusal or an answer to ping shows the way to be open too.
func (c Check) probeNodes(ctx context.Context, state *clusterState, failed []attempt) map[nodePair]bool {
	hosts, addresses := map[string][]string{}, map[string][]netip.AddrPort{}
	for _, a := range failed {
		node := state.nodes[a.to.node]
		if node == nil || slices.Contains(hosts[a.from], node.Name) {
			continue
		}
		ips := kube.InternalIPs(node)
		if i := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Is4() == a.Target.Addr().Is4() }); i >= 0 {
			port := cmp.Or(node.Status.DaemonEndpoints.KubeletEndpoint.Port, 10250)
			hosts[a.from] = append(hosts[a.from], node.Name)
			addresses[a.from] = append(addresses[a.from], netip.AddrPortFrom(ips[i], uint16(port)))
		}
	}
	answers := map[nodePair]bool{}
	for _, answer := range c.probeFrom(ctx, addresses, leastPatience) {
		for i, result := range answer.results {
			reached := result.TCP == probe.Connected || result.TCP == probe.Refused || result.Ping == probe.Answered
			answers[nodePair{answer.node, hosts[answer.node][i]}] = reached
		}
	}
	return answers
}

func (c Check) finding(why cause, failed []attempt, tried int, e evidence) bootstrap.Finding {
	first := failed[0]
	seen := fmt.Sprintf("TCP from %s to CoreDNS on %s fails (%d of %s, such as to %s)",
		term.List(sourcesOf(failed)), term.List(hostsOf(failed)), len(failed), term.Count(tried, "connection"), first.Target)
	retry := fmt.Sprintf("`kubeadm-vsphere host probe %s` on %s tries it again", first.Target, first.from)
	blocked := func(message, fix string) bootstrap.Finding {
		return checks.PodTrafficBlocked.Finding(subject, seen+message, fix+"; "+retry)
	}
	switch why {
	case podGone:
		return notChecked(bootstrap.SeverityWarning, seen+", but the pod went or stopped being ready meanwhile", "run this again")
	case networkDown:
		return e.networkDownFinding(failed)
	case nodesApart:
		return blocked(", and that node answers neither on its kubelet's port nor to ping at its node IP",
			"mend the network between the nodes first: their port groups, routes and firewalls")
	case policy:
		return notChecked(bootstrap.SeverityWarning, seen+", which proves nothing, since "+e.policy+" may forbid it",
			"try TCP between two pods on different nodes yourself")
	case rejected:
		return blocked(": "+first.Error,
			"see that the node has a route to the pods' subnet, and that no firewall on either node, such as firewalld, rejects forwarded packets")
	case undiagnosed:
		return blocked(" by a time-out; whether the nodes reach each other could not be tried", "run this again")
	}
	return blocked(c.whyVanished(failed))
}

func (e evidence) networkDownFinding(failed []attempt) bootstrap.Finding {
	ends := lists.SortedSet(slices.Concat(sourcesOf(failed), hostsOf(failed)))
	down := lists.Filter(ends, func(n string) bool { return e.agentDown[n] != "" })
	return checks.PodNetworkDown.Finding(subject,
		fmt.Sprintf("%s has no ready pod on %s, so TCP between pods there and other nodes fails", e.agentDown[down[0]], term.List(down)),
		"see why with `kubeadm-vsphere doctor`")
}

// whyVanished is for packets that are lost without a word between nodes that reach each other.
func (c Check) whyVanished(failed []attempt) (message, fix string) {
	const (
		healthy = " by a time-out, though the nodes reach each other and the pods are ready. "
		offload = "turn the offload off on every node, for the NIC of its node IP: " +
			"`ethtool -K ens192 tx-udp_tnl-segmentation off tx-udp_tnl-csum-segmentation off`"
		firewall = "see that no firewall on the nodes drops forwarded packets"
	)
	network := c.Cluster.Network
	if network.Flannel.Backend == bootstrap.FlannelHostGW {
		return healthy + "With host-gw the packets carry the pods' own addresses, which NSX's SpoofGuard or a firewall may drop",
			"let the pod subnets pass there, or use the backend vxlan; " + firewall
	}
	nsx := "on hosts that are prepared for NSX, move VXLAN off the UDP ports 8472 and 4789, and let its port pass every firewall"
	if network.Plugin == bootstrap.PluginFlannel {
		nsx = fmt.Sprintf("let UDP port %d pass between the nodes, in NSX's distributed firewall too", wellknown.FlannelPort)
	}
	if slices.ContainsFunc(failed, func(a attempt) bool { return a.Ping == probe.Answered }) {
		return healthy + "Ping gets through, which points to vmxnet3's checksum offload for tunnels, " +
				"or else to a rule for TCP in NSX or on a node",
			offload + "; " + firewall + ", and that NSX's distributed firewall does not"
	}
	return healthy + "Ping fails too, which points to NSX or a firewall dropping the tunnel's packets, or else to vmxnet3's checksum offload",
		nsx + "; " + firewall + "; if that does not help, " + offload
}
