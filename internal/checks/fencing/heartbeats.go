package fencing

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// MaxGap is the longest that may pass between two looks at the cluster, or between two renewals of a live kubelet's Lease.
const MaxGap = time.Minute

// Heartbeats measures how long each node has been silent, on the observer's clock alone.
// Of the times that kubelets write, it uses only whether they change. The zero value has seen nothing.
type Heartbeats struct {
	nodes map[string]*observedNode
	// first and last are the times of the first and the last look, and heard is when any node was last heard.
	first, last, heard time.Time
}

type observedNode struct {
	beat beat
	// heard is when beat was last seen to change. silentSince is that, or a later time at which the count began again.
	heard, silentSince time.Time
	// vm is nil until vCenter has been asked.
	vm *observedVM
}

// beat is what changes while a kubelet lives.
type beat struct {
	uid             types.UID
	renewed, posted int64
}

type observedVM struct {
	instanceUUID, host string
	tools              bool
}

func beatOf(cluster *kube.Snapshot, node *corev1.Node) beat {
	return beat{node.UID, cluster.Heartbeat(node.Name).UnixMicro(), kube.ReadyCondition(node).LastHeartbeatTime.Unix()}
}

// Observe takes a look at all Nodes and their Leases. now is when the reading ended.
func (h *Heartbeats) Observe(cluster *kube.Snapshot, now time.Time) {
	if h.nodes == nil || now.Sub(h.last) > MaxGap {
		*h = Heartbeats{first: now, heard: now}
	}
	// While no node gets through, the fault may be the API server's.
	outage := now.Sub(h.heard) > MaxGap
	before := h.nodes
	h.nodes, h.last = make(map[string]*observedNode, len(cluster.Nodes)), now
	for i := range cluster.Nodes {
		name, beat := cluster.Nodes[i].Name, beatOf(cluster, &cluster.Nodes[i])
		node := before[name]
		switch {
		case node == nil:
			node = &observedNode{beat: beat, silentSince: now}
		case node.beat != beat:
			node, h.heard = &observedNode{beat: beat, heard: now, silentSince: now}, now
		case outage:
			node.silentSince = now
		}
		h.nodes[name] = node
	}
}

// ObserveNode adds what is known of one node since the last look. Any sign of a boot begins its count again.
func (h *Heartbeats) ObserveNode(e *Evidence) {
	node, object := h.nodes[e.Name], e.Node()
	if node == nil || object == nil || e.Topology == nil {
		return
	}
	if node.beat != beatOf(e.Cluster, object) {
		h.Restart(e.Name)
	}
	// vCenter is first asked when the Node is missed. If that has taken long, the VM may have been off meanwhile.
	if node.vm == nil && h.Silence(e.Name) > 2*MaxGap {
		h.Restart(e.Name)
	}
	uuid := e.claimedUUID()
	if m, _ := soleMachine(uuid, machinesOf(e.Topology, uuid)); m != nil {
		// vSphere HA restarts a VM on another host. In a reboot, VMware Tools stops long before it starts again.
		seen := observedVM{instanceUUID: m.InstanceUUID, host: m.Host, tools: m.ToolsRunning}
		if node.vm != nil && *node.vm != seen {
			h.Restart(e.Name)
		}
		node.vm = &seen
	}
}

// Restart begins a node's count again.
func (h *Heartbeats) Restart(name string) {
	if node := h.nodes[name]; node != nil {
		node.silentSince = h.last
	}
}

// Silence is how long a node had been silent at the last look.
func (h *Heartbeats) Silence(name string) time.Duration {
	if node := h.nodes[name]; node != nil {
		return h.last.Sub(node.silentSince)
	}
	return 0
}

// wasJustHeard reports whether a node was heard within the time in which a live kubelet renews its Lease twice.
func (h *Heartbeats) wasJustHeard(name string) bool {
	const twoRenewals = 20 * time.Second
	node := h.nodes[name]
	return node != nil && h.last.Sub(node.heard) <= twoRenewals
}

// isMissed reports whether a node has not been heard for longer than a live one takes. In the first minute none is.
func (h *Heartbeats) isMissed(name string) bool {
	node := h.nodes[name]
	return node == nil || h.last.Sub(node.heard) > MaxGap && h.last.Sub(h.first) > MaxGap
}
