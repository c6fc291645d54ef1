package phases

import (
	"context"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func preflightNode(ctx context.Context, r *NodeRun) error {
	if err := r.rc.Note(r.local.CheckHost(ctx, r.action)...); err != nil {
		return err
	}
	if r.action == node.Join && r.Token != "" {
		if err := r.local.NeedCertificates(r.standing, r.ticket); err != nil {
			return err
		}
	}
	if err := r.guardCluster(ctx); err != nil || r.cluster == nil || r.standing.Member() {
		return err
	}
	return r.rc.Judge(r.local.CheckRelease(ctx, r.cluster))
}

// guardCluster keeps this node from harming a cluster that exists. The kubeadm phase
// asks again, so that neither a skipped preflight nor the time since lets that happen.
func (r *NodeRun) guardCluster(ctx context.Context) error {
	switch {
	case !r.host.Live(), r.action == node.Join && r.Token == "" && !r.standing.Member():
		return nil
	case r.action == node.Init:
		return r.rc.Note(r.local.CheckEndpointFree(ctx, r.standing)...)
	}
	if err := r.enter(ctx); err != nil || r.standing.Member() {
		return err
	}
	return r.rc.Judge(r.local.CheckNameFree(ctx, r.cluster))
}

func writeNodeFiles(ctx context.Context, r *NodeRun) error {
	changed, err := node.WriteFiles(r.host, r.local.Files)
	if err != nil {
		return err
	}
	r.Result.Changed = r.Result.Changed || len(changed) > 0
	if r.standing.Finished() && slices.Contains(changed, templates.DropInFile) {
		err = r.rc.Note(checks.Drift.Finding(r.local.Name,
			host.PoolDropIn+" differs from what the running kubelet has read", "restart the kubelet when it suits you"))
	}
	if err != nil {
		return err
	}
	return r.placeKubeVIP(ctx)
}

func (r *NodeRun) placeKubeVIP(ctx context.Context) error {
	if !r.host.Live() {
		if r.local.IsControlPlane() && r.local.Cluster.ControlPlane.KubeVIP {
			return r.rc.Note(checks.NotChecked.Finding("controlPlane.kubeVIP",
				"kube-vip's pod is not put into "+host.ManifestsDir+", because a copy does not tell the interface", "run prepare on the node"))
		}
		return nil
	}
	changed, err := r.local.InstallKubeVIP(r.action == node.Init && !r.standing.Finished())
	r.Result.Changed = r.Result.Changed || changed
	if err != nil || !changed || r.DryRun || !r.standing.Finished() {
		return err
	}
	return r.local.AwaitKubeVIP(ctx)
}

func writeForKubeadm(ctx context.Context, r *NodeRun) error {
	if err := r.local.ForgetResetAttempt(r.standing); err != nil {
		return err
	}
	if err := writeNodeFiles(ctx, r); err != nil {
		return err
	}
	switch {
	case r.standing.Finished():
		return r.local.ForgetToken()
	case r.action == node.Join && r.Token == "":
		return nil
	case r.action == node.Join:
		if err := r.local.WriteToken(r.ticket); err != nil {
			return err
		}
		r.Result.Changed = true
	}
	r.Result.Command = r.local.KubeadmCommand(r.action, r.args)
	return nil
}

func kubeadmInit(ctx context.Context, r *NodeRun) error {
	err := r.runKubeadm(ctx, func() error { return r.local.Init(ctx, r.standing, r.args) })
	switch {
	case err != nil || !r.local.Cluster.ControlPlane.KubeVIP:
		return err
	case !r.DryRun:
		return r.placeKubeVIP(ctx)
	case !r.standing.Finished():
		r.rc.Gate.Announce("switch kube-vip to " + host.AdminKubeconfig)
	}
	return nil
}

func kubeadmJoin(ctx context.Context, r *NodeRun) error {
	if err := r.runKubeadm(ctx, func() error { return r.local.Join(ctx, r.standing, r.ticket, r.args) }); err != nil {
		return err
	}
	return r.local.ForgetToken()
}

func (r *NodeRun) runKubeadm(ctx context.Context, kubeadm func() error) (err error) {
	if r.standing.Finished() {
		r.rc.Progress.Printf("kubeadm has already made this VM the Node %s", r.local.Name)
		return nil
	}
	if err := r.local.NeedFiles(r.action); err != nil {
		return err
	}
	if err := r.guardCluster(ctx); err != nil {
		return err
	}
	r.Result.Changed = true
	if err := kubeadm(); err != nil {
		return err
	}
	r.standing, err = node.Inspect(r.host)
	r.Result.Joined = r.standing.Finished()
	return err
}

func enableNodeServices(ctx context.Context, r *NodeRun) error {
	is := func(name, property, value string) bool {
		unit, _ := r.host.Unit(ctx, name, property)
		return unit[property] == value
	}
	cluster := r.local.Cluster
	agentRuns := func() bool {
		return is(kubelet.AgentUnit, "UnitFileState", "enabled") && is(kubelet.AgentUnit, "ActiveState", "active")
	}
	if cluster.DynamicKubeletConfig && !agentRuns() {
		r.Result.Changed = true
		if err := kubelet.InstallAgent(ctx, r.host); err != nil {
			return err
		}
	}
	// The watcher stays idle until an operator has given it a vCenter account.
	if cluster.RecoverWatch && r.local.IsControlPlane() && !is(recovery.WatchUnit, "UnitFileState", "enabled") {
		r.Result.Changed = true
		return recovery.InstallWatch(ctx, r.host)
	}
	return nil
}

func verifyNewNode(ctx context.Context, r *NodeRun) error {
	if r.DryRun {
		r.rc.Gate.Announce("wait until the cloud provider has initialised Node " + r.local.Name)
		return nil
	}
	client, err := r.local.Client()
	if err != nil {
		return err
	}
	findings, err := r.local.Verify(ctx, client, identity.ExactAddresses)
	if err != nil {
		return err
	}
	r.Result.Verified = findings.Err() == nil
	return r.rc.Note(findings...)
}
