package rollout

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Options says how far and how fast a rollout goes.
type Options struct {
	// Pool limits it to one pool.
	Pool string
	// MaxUnavailable is how many workers change at a time, after the canary.
	MaxUnavailable int
	// Drain drains each node first. DeleteEmptyDirData lets that evict pods with an emptyDir.
	Drain, DeleteEmptyDirData bool
	// Retry lets nodes try again a revision that failed on them, and gives a new one to those that their last left not Ready.
	Retry bool
	// IgnoreChecks lists the checks whose errors do not stop the rollout.
	IgnoreChecks []string
	// NodeTimeout is how long one node's drain and change may take.
	NodeTimeout time.Duration
}

// Target is what cluster.yaml asks of the kubelets.
type Target struct {
	Options

	// revisions holds each pool's revision.
	revisions map[string]Revision
	// shared holds the cluster-wide settings that the agent takes, and fixed those that it does not.
	shared, fixed kubelet.Fields
	// clusterWide holds both, and services is the subnet in which kubeadm places the DNS Service.
	clusterWide kubelet.Fields
	services    netip.Prefix
	// fixedByPool holds each pool's settings that the agent does not take.
	fixedByPool map[string]kubelet.Fields
}

// NewTarget works out each pool's revision.
func NewTarget(cluster *bootstrap.Cluster, options Options) (*Target, error) {
	target, err := newTarget(cluster, options)
	if err != nil {
		return nil, err
	}
	if err := options.check(cluster, slices.Sorted(maps.Keys(target.revisions))); err != nil {
		return nil, err
	}
	return target, nil
}

func newTarget(cluster *bootstrap.Cluster, options Options) (*Target, error) {
	clusterWide, dropIns, err := templates.Kubelet(cluster)
	if err != nil {
		return nil, err
	}
	target := &Target{Options: options, revisions: map[string]Revision{}, fixedByPool: map[string]kubelet.Fields{}}
	fields, _, err := kubelet.ParseFields([]byte(clusterWide))
	if err != nil {
		return nil, fmt.Errorf("the cluster's KubeletConfiguration: %w", err)
	}
	target.clusterWide, target.services = fields, cluster.Network.Services()[0]
	target.shared, target.fixed = split(fields)
	for pool, dropIn := range dropIns {
		if fields, _, err = kubelet.ParseFields([]byte(dropIn)); err != nil {
			return nil, fmt.Errorf("the kubelet settings of pool %s: %w", pool, err)
		}
		revision := Revision{Pool: pool, Cluster: target.shared}
		revision.Own, target.fixedByPool[pool] = split(fields)
		target.revisions[pool] = revision
	}
	return target, nil
}

func (o Options) check(cluster *bootstrap.Cluster, pools []string) error {
	switch {
	case !cluster.DynamicKubeletConfig:
		return diag.Problems{{
			Field: "dynamicKubeletConfig", Message: "is not true, so no node runs the agent that a rollout needs",
			Fix: "set it in cluster.yaml, run `kubeadm-vsphere apply`, and run `kubeadm-vsphere kubelet agent --install` on each node",
		}}
	case o.Pool != "" && !slices.Contains(pools, o.Pool):
		return diag.Problems{{Field: "--pool", Message: fmt.Sprintf("there is no pool %q", o.Pool), Fix: input.Suggest(o.Pool, pools)}}
	case o.MaxUnavailable < 1:
		return diag.Inputf("--max-unavailable must be 1 or more")
	case o.NodeTimeout <= 0:
		return diag.Inputf("--node-timeout must be more than zero")
	}
	return nil
}

func (t *Target) covers(pool string) bool { return t.Pool == "" || t.Pool == pool }

// pools lists the pools that the rollout covers.
func (t *Target) pools() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.revisions)), func(pool string) bool { return !t.covers(pool) })
}
