package recovery

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// leaseDuration is the kubelet's default.
const leaseDuration = 40 * time.Second

// Kinds is what a snapshot must hold for any judgement about a node.
func Kinds() []kube.Kind {
	return []kube.Kind{kube.Nodes, kube.Leases, kube.Pods, kube.Volumes, kube.VolumeAttachments}
}

// Evidence is what the cluster and vCenter say about one node at one moment.
type Evidence struct {
	Name    string
	Cluster *kube.Snapshot
	// Recorded is the node's provider ID in vsphere-nodes, or empty.
	Recorded string
	// Topology holds every VM with the node's UUID. It may be nil if no record has one.
	Topology *bootstrap.Topology
	Now      time.Time

	// renewedBefore is the Lease's time at an earlier look, if there was one.
	renewedBefore *time.Time
}

// gather adds vsphere-nodes and vCenter's answer to a snapshot. An API server must show
// everything; a dump shows what it has. fallback stands in for a missing entry in vsphere-nodes.
func gather(ctx context.Context, cluster *kube.Snapshot, finder Finder, name, fallback string) (*Evidence, error) {
	if cluster.Client() != nil {
		if err := cluster.Unread(Kinds()...); err != nil {
			return nil, err
		}
		if err := cluster.Fetch(ctx, kube.ConfigMaps, kube.Namespace, kube.NodeIDsName); err != nil {
			return nil, err
		}
	}
	ids, err := cluster.NodeIDs()
	if err != nil && !kube.IsNotInDump(err) {
		return nil, err
	}
	e := &Evidence{Name: name, Cluster: cluster, Recorded: cmp.Or(ids[name], fallback), Now: time.Now()}
	if uuid, ok := bootstrap.ParseProviderID(e.providerID()); ok {
		e.Topology, err = finder.Find(ctx, uuid)
		return e, err
	}
	return e, nil
}

func (e *Evidence) node() *corev1.Node { return e.Cluster.Node(e.Name) }

func (e *Evidence) providerID() string {
	if node := e.node(); node != nil {
		return node.Spec.ProviderID
	}
	return e.Recorded
}

// known fails for a name that nothing in the cluster bears, which is likely mistyped.
func (e *Evidence) known() error {
	if e.node() != nil || e.Recorded != "" || len(e.Cluster.AttachmentsOf(e.Name)) > 0 {
		return nil
	}
	return diag.Problems{{
		Message: fmt.Sprintf("no Node, entry in %s or VolumeAttachment has the name %q", kube.NodeIDsName, e.Name),
		Fix:     "give the name that `kubectl get nodes` or `kubectl get volumeattachments` shows",
	}}
}

// identify returns the node's UUID and VM, if every record agrees on them. The VM is nil if vCenter shows none.
func (e *Evidence) identify() (string, *Machine, *doubt) {
	const doctor = "run `kubeadm-vsphere doctor`, which names the VMs, and act on the one that really ran the node"
	node := e.node()
	uuid, ok := bootstrap.ParseProviderID(e.providerID())
	recorded, _ := bootstrap.ParseProviderID(e.Recorded)
	switch {
	case node == nil && e.Cluster.Unread(kube.Nodes) != nil:
		return "", nil, doubtf("add the Nodes to the dump", "%v, so nothing shows that the Node is gone", e.Cluster.Unread(kube.Nodes))
	case node == nil && !ok:
		return "", nil, doubtf(recordFix(e.Name), "there is no such Node, and ConfigMap %s/%s does not say which VM it was", kube.Namespace, kube.NodeIDsName)
	case !ok:
		return "", nil, doubtf(doctor, "its provider ID %q names no VM", node.Spec.ProviderID)
	case node != nil && !bootstrap.SameUUID(uuid, node.Status.NodeInfo.SystemUUID):
		return "", nil, doubtf(doctor, "its provider ID names the VM %s, but its kubelet reported the systemUUID %q", uuid, node.Status.NodeInfo.SystemUUID)
	case e.Recorded != "" && !bootstrap.SameUUID(uuid, recorded):
		return "", nil, doubtf("find out which VM holds the volumes; if the Node is right, "+recordFix(e.Name),
			"its provider ID names the VM %s, but ConfigMap %s/%s has %q", uuid, kube.Namespace, kube.NodeIDsName, e.Recorded)
	}
	for _, attachment := range e.Cluster.AttachmentsOf(e.Name) {
		if holder := attachment.Annotations[kube.AnnotationAttachedTo]; bootstrap.SwapUUID(holder) != "" && !bootstrap.SameUUID(uuid, holder) {
			return "", nil, doubtf("once that VM is off for certain, delete VolumeAttachment "+attachment.Name,
				"its VM is %s, but volume %s was attached to the VM %s, which had the name before", uuid, kube.VolumeName(attachment), holder)
		}
	}
	machine, unsure := soleMachine(uuid, machinesOf(e.Topology, uuid))
	return uuid, machine, unsure
}

func recordFix(name string) string {
	return fmt.Sprintf(`record the VM's BIOS UUID: kubectl -n %s patch configmap %s -p '{"data":{%q:"vsphere://UUID"}}'`, kube.Namespace, kube.NodeIDsName, name)
}

// renewed is the Lease's time, or zero.
func (e *Evidence) renewed() time.Time {
	if lease := e.Cluster.Lease(e.Name); lease != nil && lease.Spec.RenewTime != nil {
		return lease.Spec.RenewTime.Time
	}
	return time.Time{}
}

// heartbeat says why the kubelet may still be alive. The Lease's age rests on the node's
// clock and on this machine's, so it also goes by two signs that rest on neither.
func (e *Evidence) heartbeat(vouch Vouch) *doubt {
	const fix = "if the VM has only just gone off, wait a minute and try again; otherwise another machine is running this node"
	if renewed := e.renewed(); !renewed.IsZero() {
		duration := leaseDuration
		if seconds := e.Cluster.Lease(e.Name).Spec.LeaseDurationSeconds; seconds != nil {
			duration = time.Duration(*seconds) * time.Second
		}
		if e.Now.Before(renewed.Add(duration)) {
			return doubtf(fix, "its Lease is not stale: the kubelet renewed it at %s, for %s", renewed.UTC().Format(time.RFC3339), duration)
		}
		if e.renewedBefore != nil && !renewed.Equal(*e.renewedBefore) {
			return doubtf(fix, "its Lease is not stale: the kubelet has renewed it since this command last looked")
		}
	}
	switch node := e.node(); {
	case node == nil:
	case kube.Ready(node):
		return doubtf(fix, "the Node is still Ready, so its kubelet has not been missed yet")
	// Only a kubelet writes False. A person's word does not outweigh that, as vCenter's proof does.
	case vouch != Vouch{} && kube.ReadyCondition(node).Status == corev1.ConditionFalse:
		return doubtf(fix, "its kubelet reports that it is not ready, and has not been missed yet")
	}
	return nil
}

// unchecked reports what a dump lacks.
func (e *Evidence) unchecked() bootstrap.Findings {
	var findings bootstrap.Findings
	for _, kind := range Kinds() {
		if err := e.Cluster.Unread(kind); err != nil {
			findings = append(findings, checks.NotChecked.Finding(string(kind), err.Error()+"; a run against the cluster reads them", ""))
		}
	}
	if _, err := e.Cluster.NodeIDs(); err != nil {
		findings = append(findings, checks.NotChecked.Finding(kube.NodeIDsName, err.Error()+"; a run against the cluster compares it", ""))
	}
	return findings
}
