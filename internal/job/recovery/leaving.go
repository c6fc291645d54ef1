package recovery

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// judgeRemoval lets a node go if it can be drained, or if it is proved stopped and holds nothing.
func judgeRemoval(e *Evidence, vouch Vouch) *Verdict {
	v, unsure := e.newVerdict()
	node := e.node()
	drainable := node != nil && kube.Ready(node)
	// A VM that runs on after its Node was deleted is what an interrupted removal leaves.
	if alive := v.VM == Running && vouch == (Vouch{}) && (drainable || node == nil); unsure == nil && !alive {
		if v.VM, unsure = proveStopped(v.uuid, v.machine, vouch); v.VM == Running && vouch == (Vouch{}) {
			unsure = doubtf("repair the node, or power the VM off and try again",
				"the Node is not Ready, so it cannot be drained, and VM %s may still be running its pods", v.Path())
		} else if unsure != nil && v.machine != nil && v.machine.hostLost() {
			unsure.fix = "reconnect the host; if it is dead, run `kubeadm-vsphere recover`, remove the VM from the inventory and pass --vm-deleted"
		} else if unsure == nil {
			unsure = e.heartbeat(vouch)
		}
	}
	if held := e.held(v.machine); unsure == nil && !drainable && len(held) > 0 {
		unsure = doubtf(fmt.Sprintf("power the VM off and run `kubeadm-vsphere recover %s` first", e.Name),
			"no kubelet can release what it still holds: %s", term.List(held))
	}
	if local := e.localVolumes(); unsure == nil && v.VM != Deleted && len(local) > 0 {
		unsure = doubtf("copy what you need, then delete their claims and the PersistentVolumes",
			"destroying the VM would lose the volumes on its own disks: %s", term.List(local))
	}
	if daemons := e.daemonsWithVolumes(); unsure == nil && len(daemons) > 0 {
		unsure = doubtf("keep it off this node with a node selector or affinity first", "no drain frees the volumes of DaemonSet %s", term.List(daemons))
	}
	if unsure != nil {
		return v.refuse(checks.RemoveUnsafe, unsure)
	}

	if drainable {
		v.add("drain", e.Name)
	}
	for _, attachment := range e.Cluster.AttachmentsOf(e.Name) {
		v.add("detach", kube.VolumeName(attachment))
	}
	v.Findings = e.unchecked()
	return v
}

// held lists all that destroying the VM would take with it. That is any
// first-class disk, whether or not this cluster has a PersistentVolume for it.
func (e *Evidence) held(machine *Machine) []string {
	var held []string
	for _, attachment := range e.Cluster.AttachmentsOf(e.Name) {
		held = append(held, describeAttachment(attachment))
	}
	for _, pod := range e.Cluster.PodsWithVolumes(e.Name) {
		held = append(held, "the volumes of pod "+pod.Namespace+"/"+pod.Name)
	}
	if len(held) > 0 || machine == nil {
		return held
	}
	for _, disk := range machine.Disks {
		if volume := e.Cluster.VolumeOn(disk); volume != "" {
			held = append(held, fmt.Sprintf("the disk of %s on VM %s", volume, machine.Path))
		} else {
			held = append(held, fmt.Sprintf("disk %s (%s) on VM %s, which no PersistentVolume names; detach it in vCenter", disk.ID, disk.File, machine.Path))
		}
	}
	return held
}

// localVolumes names the claimed volumes of other drivers that only this node can reach.
func (e *Evidence) localVolumes() (names []string) {
	hostname := e.Name
	if node := e.node(); node != nil {
		hostname = cmp.Or(node.Labels[corev1.LabelHostname], hostname)
	}
	allowsOthers := func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
			return r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 && (r.Values[0] == e.Name || r.Values[0] == hostname)
		})
	}
	for i := range e.Cluster.Volumes {
		spec := &e.Cluster.Volumes[i].Spec
		if spec.ClaimRef == nil || kube.Handle(spec) != "" || spec.NodeAffinity == nil || spec.NodeAffinity.Required == nil {
			continue
		}
		if !slices.ContainsFunc(spec.NodeAffinity.Required.NodeSelectorTerms, allowsOthers) {
			names = append(names, e.Cluster.Volumes[i].Name)
		}
	}
	return names
}

// daemonsWithVolumes names the DaemonSets whose pod holds a volume on the node, and is not leaving.
func (e *Evidence) daemonsWithVolumes() (names []string) {
	for _, pod := range e.Cluster.PodsWithVolumes(e.Name) {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == string(kube.DaemonSets) && pod.DeletionTimestamp == nil {
			names = append(names, pod.Namespace+"/"+owner.Name)
		}
	}
	return names
}

// runsControlPlane also goes by the Node's pods, since anybody can take a label off.
func (e *Evidence) runsControlPlane() bool {
	return kube.IsControlPlane(e.node()) || slices.ContainsFunc(e.Cluster.Pods, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == e.Name && controlplane.Mirror(&pod) != nil
	})
}

// apiServerWithout says why the cluster could not be reached once a control plane is gone.
func apiServerWithout(cluster *kube.Snapshot, node *corev1.Node, endpoints ...string) *doubt {
	if !slices.ContainsFunc(cluster.Nodes, func(other corev1.Node) bool {
		return other.Name != node.Name && kube.IsControlPlane(&other) && kube.Ready(&other)
	}) {
		return doubtf("join or repair another control plane first", "no other control plane is Ready")
	}
	for _, endpoint := range endpoints {
		host, _, err := net.SplitHostPort(endpoint)
		if err != nil {
			host = endpoint
		}
		if ip, _ := netip.ParseAddr(host); host == node.Name || slices.Contains(addressesOf(node), ip) {
			return doubtf("point the cluster's endpoint, and the kubeconfig, at a load balancer or another control plane first",
				"the API server is reached at %s, which is this node itself", endpoint)
		}
	}
	return nil
}

func addressesOf(node *corev1.Node) []netip.Addr {
	if node == nil {
		return nil
	}
	return slices.Concat(kube.InternalIPs(node), kube.ProvidedIPs(node))
}

// ownAddresses leaves out those of a dead Node that another Node has been given since.
func ownAddresses(cluster *kube.Snapshot, node *corev1.Node) []netip.Addr {
	ips := addressesOf(node)
	if node == nil || kube.Ready(node) {
		return ips
	}
	for i := range cluster.Nodes {
		if other := &cluster.Nodes[i]; other.Name != node.Name {
			ips = slices.DeleteFunc(ips, func(ip netip.Addr) bool { return slices.Contains(addressesOf(other), ip) })
		}
	}
	return ips
}

// membersByNodes stands in for etcd's own answer where there is only a dump.
func membersByNodes(cluster *kube.Snapshot) []member {
	var members []member
	for i := range cluster.Nodes {
		if node := &cluster.Nodes[i]; kube.IsControlPlane(node) {
			members = append(members, member{ID: uint64(i), Name: node.Name, healthy: kube.Ready(node)})
		}
	}
	return members
}

func refusal(check checks.Check, node string, d *doubt) error {
	return bootstrap.Findings{check.Finding(node, d.message, d.fix)}.Err()
}
