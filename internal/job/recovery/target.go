package recovery

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const pollInterval = time.Second

// Target is a node, and the means to look at it and to change it.
type Target struct {
	Name string
	// Declared is cluster.yaml. It may be nil.
	Declared *bootstrap.Cluster
	// Client is the cluster. For a dry run, Dump may stand in its place.
	Client   *kube.Client
	Dump     *kube.Snapshot
	Finder   Finder
	Gate     *change.Gate
	Progress *term.Progress

	// uuid is the VM's, from the first judgement on. It outlives a Node that is deleted meanwhile.
	uuid string
	// renewed is the Lease's time at the last look, and nil before the first.
	renewed *time.Time
}

// overview reads all Nodes and kubeadm's settings.
func (t *Target) overview(ctx context.Context) (*kube.Snapshot, error) {
	if t.Dump != nil {
		return t.Dump, nil
	}
	return t.Client.Read(ctx, kube.Nodes, kube.ConfigMaps)
}

// aliases lists the Nodes of other names whose kubelet ran on the same VM.
func (t *Target) aliases(cluster *kube.Snapshot) (nodes []*corev1.Node) {
	for i := range cluster.Nodes {
		if node := &cluster.Nodes[i]; node.Name != t.Name && bootstrap.SameUUID(t.uuid, node.Status.NodeInfo.SystemUUID) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (t *Target) look(ctx context.Context) (*Evidence, error) {
	cluster, fallback := t.Dump, ""
	if cluster == nil {
		var err error
		if cluster, err = t.Client.ReadNode(ctx, t.Name, Kinds()...); err != nil {
			return nil, err
		}
	}
	if t.uuid != "" {
		fallback = bootstrap.ProviderID(t.uuid)
	}
	return gather(ctx, cluster, t.Finder, t.Name, fallback)
}

// judge looks anew and judges. It refuses if the name has come to stand for another VM than at first.
func (t *Target) judge(ctx context.Context, check checks.Check, rule func(*Evidence) *Verdict) (*Evidence, *Verdict, error) {
	e, err := t.look(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := e.known(); err != nil {
		return nil, nil, err
	}
	e.renewedBefore, t.renewed = t.renewed, new(e.renewed())
	v := rule(e)
	if t.uuid != "" && v.uuid != "" && !bootstrap.SameUUID(t.uuid, v.uuid) {
		v.refuse(check, doubtf("start again", "the name now stands for the VM %s, and no longer for %s", v.uuid, t.uuid))
	} else if v.uuid != "" {
		t.uuid = v.uuid
	}
	return e, v, v.Findings.Err()
}

// await polls until nothing is left, and says what is when the time runs out.
func (t *Target) await(ctx context.Context, left func() ([]string, error)) error {
	if t.Gate.DryRun {
		return nil
	}
	for waiting := ""; ; {
		remaining, err := left()
		switch {
		case ctx.Err() != nil && waiting != "":
			return fmt.Errorf("still waiting for %s: %w", waiting, context.Cause(ctx))
		case err != nil || len(remaining) == 0:
			return err
		case term.List(remaining) != waiting:
			waiting = term.List(remaining)
			t.Progress.Printf("waiting for %s", waiting)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
	}
}
