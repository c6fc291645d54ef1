package fencing

import (
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// defaultLeaseSeconds is the kubelet's default.
const defaultLeaseSeconds = 40

// Kinds is what a snapshot must hold for any judgement about a node.
func Kinds() []kube.Kind {
	return []kube.Kind{kube.Nodes, kube.Leases, kube.Pods, kube.Volumes, kube.VolumeAttachments}
}

// Evidence is what the cluster, vCenter and a person say about one node at one moment.
type Evidence struct {
	Name    string
	Cluster *kube.Snapshot
	// Recorded is the node's provider ID in vsphere-nodes, or empty.
	Recorded string
	// Topology holds every VM with the node's UUID. It may be nil if no record has one.
	Topology *bootstrap.Topology
	Override Override
	Now      time.Time

	// renewedBefore is the Lease's time at the previous judgement, if there was one.
	renewedBefore *time.Time
}

// Node returns the Node, or nil if it is gone.
func (e *Evidence) Node() *corev1.Node { return e.Cluster.Node(e.Name) }

// Pods lists the node's pods that hold volumes.
func (e *Evidence) Pods() []*corev1.Pod { return e.Cluster.PodsWithVolumes(e.Name) }

// Attachments lists the CSI driver's attachments to the node.
func (e *Evidence) Attachments() []*storagev1.VolumeAttachment {
	return e.Cluster.AttachmentsOf(e.Name)
}

// claimedUUID is the UUID in the Node's provider ID or, if the Node is gone, in its record. It is empty if that names none.
func (e *Evidence) claimedUUID() string {
	if node := e.Node(); node != nil {
		return identity.BoundUUID(node)
	}
	uuid, _ := bootstrap.ParseProviderID(e.Recorded)
	return uuid
}

// checkRecordsAgree says why the cluster's records do not name one VM for the node.
func (e *Evidence) checkRecordsAgree() error {
	const doctor = "run `kubeadm-vsphere doctor`, which names the VMs, and act on the one that really ran the node"
	const configMap = "ConfigMap " + kube.Namespace + "/" + kube.NodeIDsName
	record := fmt.Sprintf(`record the VM's BIOS UUID: kubectl -n %s patch configmap %s -p '{"data":{%q:"vsphere://UUID"}}'`,
		kube.Namespace, kube.NodeIDsName, e.Name)
	node, uuid := e.Node(), e.claimedUUID()
	recorded, _ := bootstrap.ParseProviderID(e.Recorded)
	switch {
	case node == nil && e.Cluster.Unread(kube.Nodes) != nil:
		return diag.WithFix(fmt.Errorf("%w, so nothing shows that the Node is gone", e.Cluster.Unread(kube.Nodes)), "add the Nodes to the dump")
	case node == nil && uuid == "":
		return diag.WithFix(fmt.Errorf("there is no such Node, and %s does not say which VM it was", configMap), record)
	case uuid == "":
		return diag.WithFix(fmt.Errorf("its provider ID %q names no VM", node.Spec.ProviderID), doctor)
	case node != nil && !identity.KubeletRunsOn(node, uuid):
		return diag.WithFix(
			fmt.Errorf("its provider ID names the VM %s, but its kubelet reported the systemUUID %q", uuid, node.Status.NodeInfo.SystemUUID),
			doctor)
	case e.Recorded != "" && !bootstrap.SameUUID(uuid, recorded):
		return diag.WithFix(fmt.Errorf("its provider ID names the VM %s, but %s has %q", uuid, configMap, e.Recorded),
			"find out which VM holds the volumes; if the Node is right, "+record)
	}
	for _, attachment := range e.Attachments() {
		if holder := attachment.Annotations[kube.AnnotationAttachedTo]; bootstrap.SwapUUID(holder) != "" && !bootstrap.SameUUID(uuid, holder) {
			return diag.WithFix(
				fmt.Errorf("its VM is %s, but volume %s was attached to the VM %s, which had the name before",
					uuid, kube.VolumeName(attachment), holder),
				"once that VM is off for certain, delete VolumeAttachment "+attachment.Name)
		}
	}
	return nil
}

// checkKubeletSilent says why the kubelet may still be alive. The Lease's age rests on the
// node's clock and on this machine's, so it also goes by two signs that rest on neither.
func (e *Evidence) checkKubeletSilent() error {
	const fix = "if the VM has only just gone off, wait a minute and try again; otherwise another machine is running this node"
	if renewed := e.Cluster.Heartbeat(e.Name); !renewed.IsZero() {
		duration := time.Duration(ptr.Deref(e.Cluster.Lease(e.Name).Spec.LeaseDurationSeconds, defaultLeaseSeconds)) * time.Second
		if e.Now.Before(renewed.Add(duration)) {
			return diag.WithFix(
				fmt.Errorf("its Lease is not stale: the kubelet renewed it at %s, for %s", renewed.UTC().Format(time.RFC3339), duration),
				fix)
		}
		if e.renewedBefore != nil && !renewed.Equal(*e.renewedBefore) {
			return diag.WithFix(errors.New("its Lease is not stale: the kubelet has renewed it since this command last looked"), fix)
		}
	}
	switch node := e.Node(); {
	case node == nil:
	case kube.Ready(node):
		return diag.WithFix(errors.New("the Node is still Ready, so its kubelet has not been missed yet"), fix)
	// Only a kubelet writes False. A person's word does not outweigh that, as vCenter's proof does.
	case e.Override.given() && kube.ReadyCondition(node).Status == corev1.ConditionFalse:
		return diag.WithFix(errors.New("its kubelet reports that it is not ready, and has not been missed yet"), fix)
	}
	return nil
}

// notChecked reports what a dump lacks.
func (e *Evidence) notChecked() bootstrap.Findings {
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
