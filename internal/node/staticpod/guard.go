package staticpod

import (
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// The guard is a unit that outlives the process that makes a change. It runs during each
// change and at the next boot, and clears up after a process that is gone.
const (
	GuardUnit     = "kubeadm-vsphere-control-plane-guard.service"
	GuardUnitFile = "/etc/systemd/system/" + GuardUnit
)

func (t Trial) installGuard(ctx context.Context) error {
	program, err := kubelet.ProgramWith(ctx, t.Host, "control-plane", "rollback")
	if err != nil {
		return err
	}
	unit := `[Unit]
Description=Undo a change to the control plane that was cut off
After=` + kubelet.Unit + `
ConditionPathExists=` + journalFile.Path() + `
ConditionFileIsExecutable=` + program + `
StartLimitIntervalSec=0

[Service]
ExecStart=` + program + ` control-plane rollback
Restart=on-failure
RestartSec=10

[Install]
WantedBy=multi-user.target
`
	if err := t.Host.WriteFile(GuardUnitFile, []byte(unit), 0o644); err != nil {
		return err
	}
	return t.Host.Systemctl(ctx, "enable", GuardUnit)
}

// LockCluster takes the cluster's lock for a command that changes this control plane, or refuses. The hold does not
// expire, since the API server may be away. [Trial.UnlockCluster] ends it, and after a kill the guard does.
func (t Trial) LockCluster(ctx context.Context, client *kube.Client, command string) error {
	holder := clusterlock.ForChange(t.Node, command)
	if findings, err := clusterlock.Check(ctx, client, holder); err != nil || findings.Err() != nil || t.Host.Gate.DryRun {
		return errors.Join(err, findings.Err())
	}
	if err := t.note(ctx, func(j *journal) { j.Leased = t.Node }); err != nil {
		return err
	}
	if err := clusterlock.BeginUpgrade(ctx, client, t.Host.Gate, holder); err != nil {
		return errors.Join(err, t.UnlockCluster(ctx, client))
	}
	return nil
}

// HoldsCluster reports whether this node may hold the cluster's lock for a change.
func (t Trial) HoldsCluster() bool { return t.Holder() != "" }

// Holder is the name under which it does, or empty.
func (t Trial) Holder() string {
	state, _, _ := journalFile.Read(t.Host) // taking the node's lock has reported a damaged one
	return state.Leased
}

// UnlockCluster gives the cluster's lock back, also if ctx has ended. It keeps it while a change is yet to be undone.
func (t Trial) UnlockCluster(ctx context.Context, client *kube.Client) error {
	state, _, err := journalFile.Read(t.Host)
	if err != nil || state.Leased == "" || state.Pending != nil && !t.Host.Gate.DryRun {
		return err
	}
	holder := clusterlock.ForChange(state.Leased, "control-plane rollback")
	if err := clusterlock.EndUpgrade(context.WithoutCancel(ctx), client, t.Host.Gate, holder); err != nil || t.Host.Gate.DryRun {
		return err
	}
	return t.editJournal(func(j *journal) { j.Leased = "" })
}
