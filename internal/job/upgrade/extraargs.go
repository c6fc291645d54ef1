package upgrade

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// An upgrade carries cluster.yaml's kubeletExtraArgs. They change with the kubelet itself, since
// the old one may not know a flag that the new one needs, and the new one may refuse one that goes.

// withWantedFlags returns a node's files with the flags that the new kubelet gets, so that those are the ones that are judged.
func (p *planner) withWantedFlags(node *Files) *Files {
	pool := p.pool(node.Name)
	if node.Kubelet == nil || pool.Name == "" {
		return node
	}
	rendered := reconfig.RenderedFlags{Files: map[string][]byte{}, Pool: pool.Name, Minor: p.minor, Applied: node.record}
	for name, text := range pool.Files {
		rendered.Files[name] = []byte(text)
	}
	next := *node
	merge, err := rendered.Merge(node.Kubelet.CommandLine, nil)
	if err == nil {
		p.add(merge.Findings...)
		if len(merge.Changes) > 0 {
			next.Kubelet, err = merge.Line.Config()
		}
	}
	if err != nil {
		p.add(checks.KubeadmFlagsUnreadable.Finding(node.subject(host.KubeletFlagsEnv),
			"its kubelet cannot be given the flags of cluster.yaml: "+err.Error(), diag.Fix(err)))
		return node
	}
	return &next
}

// changeFlags gives the new kubelet its flags in a trial, and reports whether that has restarted it. Preflight has judged them.
func (u *NodeUpgrade) changeFlags(ctx context.Context) (restarted bool, _ error) {
	rendered, err := reconfig.ReadRenderedFlags(u.Host, u.Pool.Name, u.Cluster.Minor(), u.Files)
	if err != nil {
		return false, err
	}
	config, err := u.Kubelet.Load(ctx)
	if err != nil {
		return false, err
	}
	// Whichever process runs now is about to go.
	before := reconfig.Baseline{Config: config, Running: kubelet.Running{Unread: errUpgrading}}
	plan, err := reconfig.PlanFlags(before, rendered, reconfig.Options{Drained: true})
	if err != nil || len(plan.Files) == 0 {
		return false, err
	}
	changes := func(name string, _ kubelet.Value) bool {
		return slices.ContainsFunc(plan.Differences, func(d reconfig.SettingChange) bool { return d.Name == name })
	}
	if err := u.record(func(j *journal) { maps.DeleteFunc(j.Kept, changes) }); err != nil {
		return false, err
	}
	_, err = reconfig.Trial{Service: u.Kubelet, Progress: u.Progress}.Run(ctx, plan)
	return plan.Restart, err
}

var errUpgrading = errors.New("the kubelet is being upgraded")
