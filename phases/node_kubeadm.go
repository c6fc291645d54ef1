package phases

import (
	"context"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/join"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func preflightNode(ctx context.Context, r *NodeRun) error {
	if err := r.rc.Note(r.self.CheckHost(ctx)...); err != nil {
		return err
	}
	if r.self.Action == join.Join && r.Token != "" {
		if err := r.self.NeedCertificates(); err != nil {
			return err
		}
	}
	if err := r.guardCluster(ctx); err != nil {
		return err
	}
	if _, err := r.findEncryptionKeys(ctx); err != nil || r.cluster == nil || r.self.Member() {
		return err
	}
	if err := r.rc.Note(r.self.CheckJoinedSettings(ctx, r.cluster)...); err != nil {
		return err
	}
	return r.rc.Judge(r.self.CheckRelease(ctx, r.cluster))
}

// guardCluster keeps this node from harming a cluster that exists. The kubeadm phase
// asks again, so that neither a skipped preflight nor the time since lets that happen.
func (r *NodeRun) guardCluster(ctx context.Context) error {
	switch {
	case !r.self.Host.Live(), r.self.Action == join.Join && r.Token == "" && !r.self.Member():
		return nil
	case r.self.Action == join.Init:
		return r.rc.Note(r.self.CheckEndpointFree(ctx)...)
	}
	if err := r.connect(ctx); err != nil || r.self.Member() {
		return err
	}
	return r.rc.Judge(r.self.CheckNameFree(ctx, r.cluster))
}

func writeNodeFiles(ctx context.Context, r *NodeRun) error {
	write := node.WriteFiles
	if r.self.Finished() {
		write = node.UpdateFiles
	}
	changed, err := write(r.self.Host, r.self.Files)
	if err != nil {
		return err
	}
	r.Result.Changed = r.Result.Changed || len(changed) > 0
	if r.self.Finished() && slices.Contains(changed, templates.DropInFile) {
		err = r.rc.Note(checks.Drift.Finding(r.self.Name,
			host.PoolDropIn+" differs from what the running kubelet has read", "restart the kubelet when it suits you"))
	}
	if err != nil {
		return err
	}
	if err := r.writeEncryptionKeys(ctx); err != nil {
		return err
	}
	return r.placeKubeVIP(ctx)
}

func (r *NodeRun) placeKubeVIP(ctx context.Context) error {
	if !r.self.Host.Live() {
		if r.self.IsControlPlane() && r.self.Cluster.ControlPlane.KubeVIP {
			return r.rc.Note(checks.NotChecked.Finding("controlPlane.kubeVIP",
				"kube-vip's pod is not put into "+host.ManifestsDir+", because a copy does not tell the interface", "run prepare on the node"))
		}
		return nil
	}
	if r.self.Finished() && !r.DryRun {
		if err := r.self.AwaitKubeletSettled(ctx); err != nil {
			return err
		}
	}
	changed, err := r.self.InstallKubeVIP(r.self.Action == join.Init && !r.self.Finished())
	r.Result.Changed = r.Result.Changed || changed
	if err != nil || !changed || r.DryRun || !r.self.Finished() {
		return err
	}
	return r.self.AwaitKubeVIP(ctx)
}

func writeForKubeadm(ctx context.Context, r *NodeRun) error {
	if err := r.self.ForgetResetAttempt(); err != nil {
		return err
	}
	if err := writeNodeFiles(ctx, r); err != nil {
		return err
	}
	switch {
	case r.self.Finished():
		return r.self.ForgetToken()
	case r.self.Action == join.Join && r.Token == "":
		return nil
	case r.self.Action == join.Join:
		if err := r.self.WriteToken(); err != nil {
			return err
		}
		r.Result.Changed = true
	}
	r.Result.Command = r.self.KubeadmCommand()
	return nil
}

func kubeadmInit(ctx context.Context, r *NodeRun) error {
	err := r.runKubeadm(ctx)
	switch {
	case err != nil || !r.self.Cluster.ControlPlane.KubeVIP:
		return err
	case !r.DryRun:
		return r.placeKubeVIP(ctx)
	case !r.self.Finished():
		r.rc.Gate.Announce("switch kube-vip to " + host.AdminKubeconfig)
	}
	return nil
}

func kubeadmJoin(ctx context.Context, r *NodeRun) error {
	if err := r.runKubeadm(ctx); err != nil {
		return err
	}
	return r.self.ForgetToken()
}

func (r *NodeRun) runKubeadm(ctx context.Context) error {
	if r.self.Finished() {
		r.rc.Progress.Printf("kubeadm has already made this VM the Node %s", r.self.Name)
		return nil
	}
	if err := r.self.NeedFiles(); err != nil {
		return err
	}
	if err := r.guardCluster(ctx); err != nil {
		return err
	}
	// The write phase may have run before a rotation.
	if !r.DryRun {
		if err := r.writeEncryptionKeys(ctx); err != nil {
			return err
		}
	}
	r.Result.Changed = true
	err := r.self.RunKubeadm(ctx)
	r.Result.Joined = r.self.Finished()
	return err
}

func enableNodeServices(ctx context.Context, r *NodeRun) error {
	for _, unit := range missingUnits(ctx, r.self.Local) {
		r.Result.Changed = true
		if err := unit.enable(ctx, r.self.Host); err != nil {
			return err
		}
	}
	if r.planFromCluster {
		return nil // the cluster does not publish its cluster.yaml, which the backups hold
	}
	done, err := updateBackupTimer(ctx, r.rc, r.self.Local)
	r.Result.Changed = r.Result.Changed || done != ""
	return err
}

func verifyNewNode(ctx context.Context, r *NodeRun) error {
	if r.DryRun {
		r.rc.Gate.Announce("wait until the cloud provider has initialised Node " + r.self.Name)
		return nil
	}
	client, err := r.self.Client()
	if err != nil {
		return err
	}
	findings, err := r.self.Verify(ctx, client, identity.ExactAddresses)
	if err != nil {
		return err
	}
	r.Result.Verified = findings.Err() == nil
	return r.rc.Note(findings...)
}
