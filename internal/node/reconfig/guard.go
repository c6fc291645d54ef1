package reconfig

import (
	"context"
	"errors"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// The guard is a unit that outlives the process that makes a change. It runs during
// each change and at each boot, and undoes a change whose process is gone.
const (
	GuardUnit     = "kubeadm-vsphere-kubelet-guard.service"
	GuardUnitFile = "/etc/systemd/system/" + GuardUnit
)

func (t Trial) installGuard(ctx context.Context) error {
	program, err := kubelet.OwnProgram(t.Host)
	if err != nil {
		return err
	}
	unit := `[Unit]
Description=Undo a kubelet change that was cut off
After=` + kubelet.Unit + `
ConditionFileIsExecutable=` + program + `
StartLimitIntervalSec=0

[Service]
ExecStart=` + program + ` kubelet rollback --interrupted

[Install]
WantedBy=multi-user.target
`
	if err := t.Host.WriteFile(GuardUnitFile, []byte(unit), 0o644); err != nil {
		return err
	}
	return t.Host.Systemctl(ctx, "enable", GuardUnit)
}

// Guard waits until no change is under way. If one was cut off, it undoes it and reports true.
func (t Trial) Guard(ctx context.Context) (undone bool, err error) {
	err = wait.Until(ctx, 500*time.Millisecond, func(ctx context.Context) error {
		if state, _, err := journalFile.Read(t.Host); err != nil || state.Pending == nil {
			return wait.Permanent(err)
		}
		unlock, found, err := t.Lock(ctx, "kubelet rollback --interrupted")
		if errors.Is(err, host.ErrLocked) {
			return err
		}
		if err == nil {
			undone = found
			unlock()
		}
		return wait.Permanent(err)
	})
	return undone, err
}
