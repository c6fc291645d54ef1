package fencing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Finder asks every vCenter, each time anew, for all VMs that have a BIOS UUID in either byte order.
type Finder interface {
	Find(ctx context.Context, uuids ...string) (*bootstrap.Topology, error)
}

// Target is a node, and the means to read about it and to change it.
type Target struct {
	Name     string
	Override Override
	// Client is the cluster. For a dry run, Dump may stand in its place.
	Client   *kube.Client
	Dump     *kube.Snapshot
	Finder   Finder
	Gate     *change.Gate
	Progress *term.Progress

	// uuid is the VM's, from the first judgement on. It outlives a Node that is deleted meanwhile.
	uuid string
	// expected says that the caller has named that VM.
	expected bool
	// renewed is the Lease's time at the last judgement, and nil before the first.
	renewed *time.Time
	// waiting is set during Await, and volumesFrom is then the snapshot whose PersistentVolumes serve again.
	waiting     bool
	volumesFrom *kube.Snapshot
}

// volumesLife is how long one list of the PersistentVolumes serves a wait. The API server cannot narrow it to a node.
const volumesLife = 20 * time.Second

// Expect holds every judgement to the VM with that BIOS UUID, which also stands for the node if that has neither a Node nor an attachment.
func (t *Target) Expect(uuid string) { t.uuid, t.expected = uuid, true }

// ReadCluster reads all Nodes and kubeadm's settings.
func (t *Target) ReadCluster(ctx context.Context) (*kube.Snapshot, error) {
	if t.Dump != nil {
		return t.Dump, nil
	}
	return t.Client.Read(ctx, kube.Nodes, kube.ConfigMaps)
}

// OtherNodes lists the Nodes of other names whose kubelet ran on the same VM.
func (t *Target) OtherNodes(cluster *kube.Snapshot) []corev1.Node {
	return slices.DeleteFunc(slices.Clone(cluster.Nodes), func(node corev1.Node) bool {
		return node.Name == t.Name || !identity.KubeletRunsOn(&node, t.uuid)
	})
}

// readNode reads the node's objects and vsphere-nodes. An API server must show everything; a dump shows what it has.
func (t *Target) readNode(ctx context.Context) (*kube.Snapshot, error) {
	if t.Dump != nil {
		return t.Dump, nil
	}
	kinds := Kinds()
	if t.volumesFrom != nil {
		kinds = slices.DeleteFunc(kinds, func(kind kube.Kind) bool { return kind == kube.Volumes })
	}
	cluster, err := t.Client.ReadNode(ctx, t.Name, kinds...)
	if err != nil {
		return nil, err
	}
	if t.volumesFrom != nil {
		cluster.TakeVolumes(t.volumesFrom)
	} else if t.waiting {
		t.volumesFrom = cluster
	}
	return cluster, cmp.Or(cluster.Unread(Kinds()...), cluster.Fetch(ctx, kube.ConfigMaps, kube.Namespace, kube.NodeIDsName))
}

func (t *Target) gather(ctx context.Context) (*Evidence, error) {
	cluster, err := t.readNode(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := cluster.NodeIDs()
	if err != nil && !kube.IsNotInDump(err) {
		return nil, err
	}
	e := &Evidence{Name: t.Name, Cluster: cluster, Recorded: ids[t.Name], Override: t.Override, Now: time.Now(), renewedBefore: t.renewed}
	// The record may be of an earlier VM of the name, which has left nothing behind.
	outdated := t.expected && e.Node() == nil && len(e.Attachments()) == 0
	if e.Recorded == "" && t.uuid != "" || outdated {
		e.Recorded = bootstrap.ProviderID(t.uuid)
	}
	if e.Node() == nil && e.Recorded == "" && len(e.Attachments()) == 0 {
		return nil, diag.Problems{{
			Message: fmt.Sprintf("no Node, entry in %s or VolumeAttachment has the name %q", kube.NodeIDsName, e.Name),
			Fix:     "give the name that `kubectl get nodes` or `kubectl get volumeattachments` shows",
		}}
	}
	if uuid := e.claimedUUID(); uuid != "" {
		e.Topology, err = t.Finder.Find(ctx, uuid)
		return e, err
	}
	return e, nil
}

// Judge judges fresh evidence. A refusal is its error, and comes with the verdict.
// It also refuses if the name has come to stand for another VM than at first.
func (t *Target) Judge(ctx context.Context, judge func(*Evidence) *Verdict) (*Verdict, error) {
	e, err := t.gather(ctx)
	if err != nil {
		return nil, err
	}
	v := judge(e)
	t.renewed, t.uuid = new(e.Cluster.Heartbeat(e.Name)), cmp.Or(t.uuid, v.UUID)
	if v.UUID != "" && !bootstrap.SameUUID(t.uuid, v.UUID) {
		return v, v.Refuse(diag.WithFix(fmt.Errorf("the name now stands for the VM %s, and no longer for %s", v.UUID, t.uuid), "start again"))
	}
	return v, v.Findings.Err()
}

// Await polls until nothing is left, and says what is when the time runs out. A dry run does not wait.
func (t *Target) Await(ctx context.Context, left func() ([]string, error)) error {
	if t.Gate.DryRun {
		return nil
	}
	t.waiting = true
	defer func() { t.waiting, t.volumesFrom = false, nil }()
	var listed time.Time
	poll := func() ([]string, error) {
		if t.volumesFrom != nil && time.Since(listed) < volumesLife {
			// Only fresh evidence may show that nothing is left.
			if remaining, err := left(); err != nil || len(remaining) > 0 {
				return remaining, err
			}
		}
		t.volumesFrom, listed = nil, time.Now()
		return left()
	}
	var waiting string
	return wait.Until(ctx, time.Second, func(ctx context.Context) error {
		remaining, err := poll()
		switch {
		case ctx.Err() != nil && waiting != "":
		case err != nil || len(remaining) == 0:
			return wait.Permanent(err)
		case term.List(remaining) != waiting:
			waiting = term.List(remaining)
			t.Progress.Printf("waiting for %s", waiting)
		}
		return errors.New("still waiting for " + waiting)
	})
}
