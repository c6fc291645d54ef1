// Package remove takes a node out of the cluster, so that its VM can be destroyed without loss of data or of etcd's quorum.
package remove

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Removal is the removal of one node. Each step follows a fresh judgement.
type Removal struct {
	fencing.Target
	// Endpoint is the control plane's in cluster.yaml.
	Endpoint string
	Drain    kube.DrainOptions
	Verdict  *fencing.Verdict

	// mayRunEtcd says that the node may have a member. ips tells that member also after the Node is gone.
	mayRunEtcd bool
	ips        []netip.Addr
	lock       *clusterlock.Lock
}

// Inspect decides whether the node can go, and what that takes. A refusal is its error.
func (r *Removal) Inspect(ctx context.Context) error {
	cluster, err := r.ReadCluster(ctx)
	if err != nil {
		return err
	}
	if r.Verdict, err = r.Judge(ctx, fencing.JudgeRemoval); err != nil {
		return err
	}
	if err := r.inspect(ctx, r.Verdict, cluster); err != nil {
		r.Verdict.Actions = nil
		return err
	}
	return nil
}

func (r *Removal) inspect(ctx context.Context, v *fencing.Verdict, cluster *kube.Snapshot) error {
	if others := r.OtherNodes(cluster); len(others) > 0 {
		return v.Refuse(diag.WithFix(fmt.Errorf("its VM %s is also Node %s", cmp.Or(v.Path(), v.UUID), others[0].Name),
			"delete the Node whose name is no longer used with `kubectl delete node`; to destroy the VM, remove the other"))
	}
	node := v.Node()
	if node == nil {
		if err := r.inspectControlPlane(ctx, v, cluster); err != nil {
			return err
		}
		return r.checkLock(ctx, v)
	}
	// An upgrade under way may be why etcd or the node looks unwell, so it is named first.
	if err := r.checkLock(ctx, v); err != nil {
		return err
	}
	if runsControlPlane(v.Cluster, node) {
		if err := r.inspectControlPlane(ctx, v, cluster); err != nil {
			return err
		}
	}
	if r.Dump == nil && kube.Ready(node) {
		reasons, err := r.Client.Undrainable(ctx, r.Name, r.Drain)
		if err != nil {
			return err
		}
		if len(reasons) > 0 {
			return v.Refuse(diag.WithFix(fmt.Errorf("a drain would lose data or pods: %s", strings.Join(reasons, "; ")),
				"move those pods first, or pass the flag that gives them up"))
		}
	}
	v.Add("delete-node", r.Name)
	return nil
}

// MayRunEtcd reports, after Inspect, whether the node may have an etcd member.
func (r *Removal) MayRunEtcd() bool { return r.mayRunEtcd }

// refusal makes a finding of a reason and its fix, if there is a reason.
func (r *Removal) refusal(check checks.Check, reason error) error {
	if reason == nil {
		return nil
	}
	return bootstrap.Findings{check.Finding(r.Name, reason.Error(), diag.Fix(reason))}.Err()
}

// Evict drains the node or, if it is dead already, only keeps pods off it.
func (r *Removal) Evict(ctx context.Context) error {
	ctx, cancel := r.lock.Context(ctx)
	defer cancel()
	switch v, err := r.Judge(ctx, fencing.JudgeRemoval); {
	case err != nil || v.Node() == nil:
		return err
	case kube.Ready(v.Node()):
		return r.Client.Drain(ctx, r.Gate, r.Name, r.Drain)
	}
	return r.Client.Cordon(ctx, r.Gate, r.Name)
}

// WaitForVolumes returns once neither the cluster nor vCenter shows a volume on the VM.
func (r *Removal) WaitForVolumes(ctx context.Context) error {
	return r.Await(ctx, func() ([]string, error) {
		v, err := r.Judge(ctx, fencing.JudgeRemoval)
		if err != nil {
			return nil, err
		}
		return v.HeldVolumes(), nil
	})
}

// requireNoVolumes refuses while the VM holds a volume, so that skipping a phase cannot skip the proof.
func (r *Removal) requireNoVolumes(ctx context.Context) (*fencing.Verdict, error) {
	v, err := r.Judge(ctx, fencing.JudgeRemoval)
	if err != nil || r.Gate.DryRun || len(v.HeldVolumes()) == 0 {
		return v, err
	}
	reason := fmt.Errorf("it still holds %s", strings.Join(v.HeldVolumes(), ", "))
	return nil, r.refusal(checks.RemoveUnsafe, diag.WithFix(reason, "run `kubeadm-vsphere remove` with all its phases"))
}

// RemoveMember takes the node's member out of etcd, after another check of the quorum.
func (r *Removal) RemoveMember(ctx context.Context) error {
	if _, err := r.requireNoVolumes(ctx); err != nil {
		return err
	}
	leaving, err := r.leavingMember(ctx)
	if leaving == nil {
		return err
	}
	// The API server that carries these calls may be the node's own, which dies with
	// its member. So the list says whether it worked, and is asked until one answers.
	var failure error
	err = r.Gate.Do("remove etcd member "+r.Name, func() error {
		failure = r.etcdctl().Remove(ctx, *leaving)
		return nil
	})
	if err != nil {
		return err
	}
	return r.Await(ctx, func() ([]string, error) {
		members, err := r.etcdctl().Members(ctx)
		switch {
		case err != nil:
			return []string{"an API server to answer (" + diag.Describe(err) + ")"}, nil
		case !slices.ContainsFunc(members, r.isMember):
			return nil, nil
		}
		return []string{"etcd to drop the member"}, failure
	})
}

// DeleteNode deletes the Node. It first records the VM, by which an interrupted removal is finished.
func (r *Removal) DeleteNode(ctx context.Context) error {
	v, err := r.requireNoVolumes(ctx)
	if err != nil || v.Node() == nil {
		return err
	}
	if r.Dump == nil {
		// A cluster that this tool never applied to has no namespace for it.
		if err := r.Client.UpdateNodeIDs(ctx, r.Gate, kube.NodeIDs{r.Name: bootstrap.ProviderID(v.UUID)}); kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return r.Gate.Do("delete Node "+r.Name, func() error {
		return kube.IgnoreNotFound(r.Client.CoreV1().Nodes().Delete(ctx, r.Name, *metav1.NewPreconditionDeleteOptions(string(v.Node().UID))))
	})
}

// Verify sees the Node, the member and the volumes gone. Only then is the VM safe to destroy.
func (r *Removal) Verify(ctx context.Context) error {
	err := r.Await(ctx, func() ([]string, error) {
		v, err := r.requireNoVolumes(ctx)
		if err != nil {
			return nil, err
		}
		var left []string
		if v.Node() != nil {
			left = append(left, "Node "+r.Name+" to go")
		}
		if !r.mayRunEtcd {
			return left, nil
		}
		members, err := r.etcdctl().Members(ctx)
		if slices.ContainsFunc(members, r.isMember) {
			left = append(left, "etcd to drop the member")
		}
		return left, err
	})
	if err == nil {
		r.lock.NodeGone()
	}
	return err
}
