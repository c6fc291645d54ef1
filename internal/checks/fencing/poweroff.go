package fencing

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	// SilenceLimit is how long a node must be silent before its VM is powered off.
	SilenceLimit = 5 * time.Minute
	// ExemptAnnotation keeps a Node from being fenced, whatever its value.
	ExemptAnnotation = "kubeadm-vsphere.dev/no-fencing"
	// ReasonRestored is in the Ready condition of a Node that a restore has yet to join again.
	ReasonRestored = "Restored"
)

// Situation is what a power-off depends on besides the node itself.
type Situation struct {
	// Cluster holds all Nodes and VolumeAttachments.
	Cluster    *kube.Snapshot
	Heartbeats *Heartbeats
	// APIServerPods and EtcdPods are mirror pods. An external etcd has none.
	APIServerPods, EtcdPods []corev1.Pod
	// Holders are those of the cluster's lock.
	Holders []clusterlock.Holder
	// Fenced names the nodes that were fenced lately.
	Fenced []string
	// Hostname and Addresses are those of the machine that judges. Its BIOS UUID only root can read.
	Hostname  string
	Addresses []netip.Addr
}

// JudgePowerOff lets the VM of a hung node be powered off. A verdict with neither a refusal nor an action waits for the time to pass.
func JudgePowerOff(e *Evidence, s *Situation) *Verdict {
	return e.judge(checks.RecoverUnsafe, func(v *Verdict) error {
		if reason := v.findVM(); reason != nil {
			return reason
		}
		rules := []func(*Verdict) error{
			checkHung, checkHoldsVolumes, checkNotExempt,
			s.checkNotOwnVM, s.checkOnlyNodeOfVM, s.checkNoChangeUnderWay, s.checkOthersHeard, s.checkFewDown, s.checkQuorum,
			s.checkAPIServersReady,
		}
		for _, rule := range rules {
			if reason := rule(v); reason != nil {
				return reason
			}
		}
		// A member that has just died is Ready for most of a minute. One that is merely late is waited for.
		if s.Heartbeats.Silence(v.Name) >= SilenceLimit && s.checkQuorumOf(v, s.isLiveNow) == nil {
			v.Add("power-off", v.Path())
		}
		return nil
	})
}

// Machine returns the node's VM and the vCenter that has it. The verdict must be no refusal of [JudgePowerOff].
func (v *Verdict) Machine() (server string, vm bootstrap.VM) { return v.machine.server, v.machine.VM }

func checkHung(v *Verdict) error {
	switch m := v.machine; {
	case v.Node() == nil:
		return errors.New("its Node is gone, so nothing shows whether its kubelet lives")
	case m == nil:
		return fmt.Errorf("no VM with the BIOS UUID %s was found", v.UUID)
	case !m.reachable():
		return fmt.Errorf("nothing shows that vCenter reaches VM %s and its host", m.Path)
	case m.Power != bootstrap.PoweredOn:
		return fmt.Errorf("VM %s is %s, and does not run", m.Path, m.Power)
	case kube.ReadyCondition(v.Node()).Status != corev1.ConditionUnknown:
		return errors.New("its kubelet has not been missed")
	}
	// Recovery asks the same, and a VM whose volumes would stay is not worth powering off.
	return v.checkKubeletSilent()
}

// checkHoldsVolumes wants a disk too: a file volume keeps no pod from starting elsewhere, and a restored attachment may be long gone.
func checkHoldsVolumes(v *Verdict) error {
	disks := slices.Clone(v.machine.Disks)
	for _, disk := range v.machine.PlainDisks {
		disks = append(disks, bootstrap.Disk{File: disk.File})
	}
	attached := lists.Map(v.Attachments(), kube.VolumeName)
	if !slices.ContainsFunc(disks, func(disk bootstrap.Disk) bool { return slices.Contains(attached, v.Cluster.VolumeOn(disk)) }) {
		return fmt.Errorf("VM %s has no disk of a volume that is attached to the node", v.Path())
	}
	return nil
}

func checkNotExempt(v *Verdict) error {
	switch node := v.Node(); {
	case metav1.HasAnnotation(node.ObjectMeta, ExemptAnnotation):
		return errors.New("its Node has the annotation " + ExemptAnnotation)
	case clusterlock.IsUpgrading(node):
		return errors.New("its upgrade is not finished")
	case kube.ReadyCondition(node).Reason == ReasonRestored:
		return errors.New("it has yet to join the restored cluster")
	}
	return nil
}

func (s *Situation) checkNotOwnVM(v *Verdict) error {
	if s.Hostname == "" || len(s.Addresses) == 0 {
		return errors.New("this watcher cannot tell which machine it runs on")
	}
	isOwnName := func(name string) bool { return strings.EqualFold(firstLabel(name), firstLabel(s.Hostname)) }
	isOwnAddress := func(ip netip.Addr) bool { return slices.Contains(s.Addresses, ip) }
	if isOwnName(v.Name) || isOwnName(v.machine.Hostname) || slices.ContainsFunc(kube.InternalIPs(v.Node()), isOwnAddress) {
		return fmt.Errorf("this watcher may itself run on VM %s", v.Path())
	}
	return nil
}

func firstLabel(hostname string) string {
	label, _, _ := strings.Cut(hostname, ".")
	return label
}

func (s *Situation) checkOnlyNodeOfVM(v *Verdict) error {
	for i := range s.Cluster.Nodes {
		if other := &s.Cluster.Nodes[i]; other.Name != v.Name && identity.KubeletRunsOn(other, v.UUID) {
			return fmt.Errorf("VM %s is also that of Node %s", v.Path(), other.Name)
		}
	}
	return nil
}

// checkNoChangeUnderWay refuses while a command may restart kubelets, an API server or etcd. Another worker's upgrade does not.
func (s *Situation) checkNoChangeUnderWay(*Verdict) error {
	for _, holder := range s.Holders {
		if !holder.Worker {
			return fmt.Errorf("`kubeadm-vsphere %s` holds the cluster's lock", holder.Command)
		}
	}
	return nil
}

func (s *Situation) isLive(node *corev1.Node) bool {
	return kube.Ready(node) && !s.Heartbeats.isMissed(node.Name)
}

func (s *Situation) isLiveNow(node *corev1.Node) bool {
	return kube.Ready(node) && s.Heartbeats.wasJustHeard(node.Name)
}

// nodeOf returns an empty Node for a pod whose own is gone.
func (s *Situation) nodeOf(pod *corev1.Pod) *corev1.Node {
	return cmp.Or(s.Cluster.Node(pod.Spec.NodeName), &corev1.Node{})
}

// checkAPIServersReady refuses while the silent kubelet may be held up by another API server than the one that the rest reach.
func (s *Situation) checkAPIServersReady(v *Verdict) error {
	if len(s.APIServerPods) < 2 {
		return nil
	}
	for i := range s.APIServerPods {
		pod := &s.APIServerPods[i]
		if pod.Spec.NodeName != v.Name && (!kube.PodReady(pod) || !s.isLive(s.nodeOf(pod))) {
			return fmt.Errorf("the API server on %s is not Ready, so the fault may be that one's", pod.Spec.NodeName)
		}
	}
	return nil
}

func (s *Situation) checkOthersHeard(v *Verdict) error {
	if !slices.ContainsFunc(s.Cluster.Nodes, func(node corev1.Node) bool { return node.Name != v.Name && s.isLive(&node) }) {
		return errors.New("no other node is Ready and renews its Lease, so the fault may be the API server's")
	}
	return nil
}

// maxDown is a tenth of the nodes, but at least one and at most ten.
func maxDown(total int) int { return min(max(total/10, 1), 10) }

// checkFewDown counts a fenced node also if it is back or deleted, so that a fault which moves with a pod cannot take node after node.
func (s *Situation) checkFewDown(v *Verdict) error {
	down, total := DownNodes(s.Cluster)
	down = lists.Union(lists.Union(down, v.Name), s.Fenced...)
	for _, node := range s.Cluster.Nodes {
		if s.Heartbeats.isMissed(node.Name) {
			down = lists.Union(down, node.Name)
		}
	}
	if len(down) > maxDown(total) {
		return fmt.Errorf("%d of %d nodes are down or were fenced lately, and the limit is %d: %s",
			len(down), total, maxDown(total), term.List(lists.SortedSet(down)))
	}
	return nil
}

func (s *Situation) checkQuorum(v *Verdict) error { return s.checkQuorumOf(v, s.isLive) }

// checkQuorumOf takes the silent node's member for one that still votes, and every control plane for a member.
func (s *Situation) checkQuorumOf(v *Verdict, isLive func(*corev1.Node) bool) error {
	healthy := map[string]bool{}
	for i := range s.Cluster.Nodes {
		if node := &s.Cluster.Nodes[i]; kube.IsControlPlane(node) {
			healthy[node.Name] = len(s.EtcdPods) == 0 && isLive(node)
		}
	}
	for i := range s.EtcdPods {
		pod := &s.EtcdPods[i]
		// kubeadm labels a Node only once its member votes. A learner's pod can be Ready before.
		node := s.nodeOf(pod)
		healthy[pod.Spec.NodeName] = kube.PodReady(pod) && isLive(node) && kube.IsControlPlane(node)
	}
	if _, isMember := healthy[v.Name]; !isMember {
		return nil
	}
	left := lists.Filter(slices.Collect(maps.Keys(healthy)), func(name string) bool { return healthy[name] && name != v.Name })
	if len(left) <= len(healthy)/2 {
		return fmt.Errorf("etcd could lose its quorum: %d of %d members would be left healthy", len(left), len(healthy))
	}
	return nil
}

// DownNodes lists the Nodes that are not Ready, and the names that only an attachment still bears.
func DownNodes(cluster *kube.Snapshot) (down []string, total int) {
	ready := map[string]bool{}
	for _, attachment := range cluster.VolumeAttachments {
		if attachment.Spec.Attacher == kube.CSIDriverName {
			ready[attachment.Spec.NodeName] = false
		}
	}
	for i := range cluster.Nodes {
		ready[cluster.Nodes[i].Name] = kube.Ready(&cluster.Nodes[i])
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ready)), func(name string) bool { return ready[name] }), len(ready)
}
