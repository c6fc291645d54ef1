package recovery

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Removal takes a node out of the cluster, so that its VM can be destroyed.
type Removal struct {
	Target
	Vouch   Vouch
	Drain   kube.DrainOptions
	Verdict *Verdict

	// etcd is nil unless the node may run a member.
	etcd etcdctl
	// isMember tells the node's member. It keeps the node's addresses after the Node is gone.
	isMember func(member) bool
	lock     *clusterlock.Lock
}

// Inspect decides whether the node can go, and what that takes. A refusal is its error.
func (r *Removal) Inspect(ctx context.Context) error {
	cluster, err := r.overview(ctx)
	if err != nil {
		return err
	}
	e, v, err := r.assess(ctx)
	if r.Verdict = v; err != nil {
		return err
	}
	if aliases := r.aliases(cluster); len(aliases) > 0 {
		return v.refuse(checks.RemoveUnsafe, doubtf("delete the Node whose name is no longer used with `kubectl delete node`; to destroy the VM, remove the other",
			"its VM %s is also Node %s", cmp.Or(v.Path(), r.uuid), aliases[0].Name)).Findings.Err()
	}
	node := e.node()
	ips := ownAddresses(cluster, node)
	r.isMember = func(m member) bool { return m.belongsTo(r.Name, ips) }
	// An upgrade under way may be why etcd or the node looks unwell, so it is named first.
	if node != nil {
		if err := r.checkLock(ctx, e); err != nil {
			return err
		}
	}
	if node == nil || e.runsControlPlane() {
		if err := r.inspectControlPlane(ctx, e, cluster); err != nil {
			v.Actions = []Action{}
			return err
		}
	}
	if node == nil {
		return r.checkLock(ctx, e)
	}
	if r.Dump == nil && kube.Ready(node) {
		reasons, err := r.Client.Undrainable(ctx, r.Name, r.Drain)
		if err != nil {
			return err
		}
		if len(reasons) > 0 {
			return v.refuse(checks.RemoveUnsafe, doubtf("move those pods first, or pass the flag that gives them up",
				"a drain would lose data or pods: %s", strings.Join(reasons, "; "))).Findings.Err()
		}
	}
	v.add("delete-node", r.Name)
	return nil
}

func (r *Removal) assess(ctx context.Context) (*Evidence, *Verdict, error) {
	return r.judge(ctx, checks.RemoveUnsafe, func(e *Evidence) *Verdict { return judgeRemoval(e, r.Vouch) })
}

func (r *Removal) inspectControlPlane(ctx context.Context, e *Evidence, cluster *kube.Snapshot) error {
	var endpoints []string
	if r.Declared != nil {
		endpoints = append(endpoints, r.Declared.ControlPlane.Endpoint)
	}
	if r.Dump == nil {
		if server, err := url.Parse(r.Client.Config.Host); err == nil {
			endpoints = append(endpoints, server.Host)
		}
	}
	// What cannot be read is taken for a stacked etcd, which is the careful guess.
	settings, _ := cluster.KubeadmSettings()
	if settings.Etcd.External == nil {
		if err := r.inspectEtcd(ctx, e); err != nil {
			return err
		}
	}
	if node := e.node(); node != nil {
		if unsure := apiServerWithout(cluster, node, append(endpoints, settings.Endpoint)...); unsure != nil {
			return refusal(checks.RemoveUnsafe, r.Name, unsure)
		}
	}
	return nil
}

func (r *Removal) inspectEtcd(ctx context.Context, e *Evidence) error {
	if r.Dump != nil {
		r.Verdict.Findings = append(r.Verdict.Findings, checks.NotChecked.Finding("etcd", "its members are taken to be the dump's control planes; a run against the cluster asks etcd", ""))
	} else if r.etcd == nil {
		r.etcd = etcdctlBeside(r.Client, r.Name)
	}
	leaving, err := r.leavingMember(ctx)
	if leaving != nil {
		r.Verdict.add("remove-etcd-member", e.Name)
	}
	return err
}

// leavingMember returns the node's member, if it has one and etcd keeps its quorum without it.
func (r *Removal) leavingMember(ctx context.Context) (*member, error) {
	var members []member
	var err error
	switch {
	case r.Dump != nil:
		members = membersByNodes(r.Dump)
	case r.etcd != nil:
		members, err = r.etcd.health(ctx)
	}
	if errors.Is(err, errNoEtcdPod) {
		return nil, refusal(checks.EtcdQuorum, r.Name, doubtf("join or repair another control plane first", "%v", err))
	}
	i := slices.IndexFunc(members, r.isMember)
	if i < 0 {
		return nil, err
	}
	if unsure := quorumWithout(members, members[i]); unsure != nil {
		return nil, refusal(checks.EtcdQuorum, r.Name, unsure)
	}
	return &members[i], nil
}

// Evict drains the node or, if it is dead already, only keeps pods off it.
func (r *Removal) Evict(ctx context.Context) error {
	ctx, cancel := r.lock.Context(ctx)
	defer cancel()
	switch e, _, err := r.assess(ctx); {
	case err != nil || e.node() == nil:
		return err
	case kube.Ready(e.node()):
		return r.Client.Drain(ctx, r.Gate, r.Name, r.Drain)
	}
	return r.Client.Cordon(ctx, r.Gate, r.Name)
}

// WaitForVolumes returns once neither the cluster nor vCenter shows a volume on the VM.
func (r *Removal) WaitForVolumes(ctx context.Context) error {
	return r.await(ctx, func() ([]string, error) {
		e, v, err := r.assess(ctx)
		if err != nil {
			return nil, err
		}
		return e.held(v.machine), nil
	})
}

// bare refuses while the VM holds a volume, so that skipping a phase cannot skip the proof.
func (r *Removal) bare(ctx context.Context) (*Evidence, error) {
	e, v, err := r.assess(ctx)
	if err != nil || r.Gate.DryRun {
		return e, err
	}
	if held := e.held(v.machine); len(held) > 0 {
		return nil, refusal(checks.RemoveUnsafe, r.Name, doubtf("run `kubeadm-vsphere remove` with all its phases",
			"it still holds %s", strings.Join(held, ", ")))
	}
	return e, nil
}

// RemoveMember takes the node's member out of etcd, after another look at the quorum.
func (r *Removal) RemoveMember(ctx context.Context) error {
	if _, err := r.bare(ctx); err != nil {
		return err
	}
	leaving, err := r.leavingMember(ctx)
	if leaving == nil {
		return err
	}
	var failure error
	if err := r.Gate.Do("remove etcd member "+r.Name, func() error { failure = r.etcd.remove(ctx, *leaving); return nil }); err != nil {
		return err
	}
	// The API server that carries these calls may be the node's own, which dies
	// with its member. So the list says whether it worked, and is asked patiently.
	return r.await(ctx, func() ([]string, error) {
		members, err := r.etcd.members(ctx)
		switch {
		case err != nil:
			return []string{"an API server to answer (" + err.Error() + ")"}, nil
		case !slices.ContainsFunc(members, r.isMember):
			return nil, nil
		}
		return []string{"etcd to drop the member"}, failure
	})
}

// DeleteNode deletes the Node. It first records the VM, by which an interrupted removal is finished.
func (r *Removal) DeleteNode(ctx context.Context) error {
	e, err := r.bare(ctx)
	if err != nil || e.node() == nil {
		return err
	}
	if r.Dump == nil {
		// A cluster that this tool never applied to has no namespace for it.
		if err := unlessGone(r.Client.UpdateNodeIDs(ctx, r.Gate, kube.NodeIDs{r.Name: bootstrap.ProviderID(r.uuid)})); err != nil {
			return err
		}
	}
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(e.node().UID))}
	return r.Gate.Do("delete Node "+r.Name, func() error { return unlessGone(r.Client.CoreV1().Nodes().Delete(ctx, r.Name, options)) })
}

// Verify sees the Node, the member and the volumes gone. Only then is the VM safe to destroy.
func (r *Removal) Verify(ctx context.Context) error {
	return r.await(ctx, func() ([]string, error) {
		e, err := r.bare(ctx)
		if err != nil {
			return nil, err
		}
		var left []string
		if e.node() != nil {
			left = append(left, "Node "+r.Name+" to go")
		}
		if r.etcd == nil {
			return left, nil
		}
		members, err := r.etcd.members(ctx)
		if slices.ContainsFunc(members, r.isMember) {
			left = append(left, "etcd to drop the member")
		}
		return left, err
	})
}
