package backups

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// The systemd units of the key backups.
const (
	TimerUnit   = "kubeadm-vsphere-backup.timer"
	ServiceUnit = "kubeadm-vsphere-backup.service"
)

const (
	timerFile   = "/etc/systemd/system/" + TimerUnit
	serviceFile = "/etc/systemd/system/" + ServiceUnit

	// The first backup comes soon after each start of the timer, so a new setting is tried at once and a reboot loses no turn.
	timerText = `[Unit]
Description=Back up the Kubernetes control plane at intervals

[Timer]
OnActiveSec=15
OnUnitActiveSec=%d
AccuracySec=1

[Install]
WantedBy=timers.target
`
	serviceText = `[Unit]
Description=Back up the Kubernetes control plane
Documentation=man:kubeadm-vsphere-host-backup(1)
After=kubelet.service remote-fs.target

[Service]
Type=oneshot
ExecStart=%s host backup --scheduled
TimeoutStartSec=2h
Nice=10
IOSchedulingPriority=7
`
)

// settings is what the timer's backups go by.
var settings = host.State[Subject]{Name: "backups.json", Version: 1}

// Scheduled returns the subject of the node's timer.
func Scheduled(h *host.Host) (Subject, error) {
	subject, found, err := settings.Read(h)
	if err == nil && (!found || subject.Cluster == nil || subject.Cluster.Backups == nil) {
		err = diag.WithFix(errors.New("this machine has no backup timer"), "set backups in cluster.yaml, and run `kubeadm-vsphere up`")
	}
	return subject, err
}

// Timer brings a control plane's timer to what cluster.yaml says.
type Timer struct {
	Host    *host.Host
	Subject Subject
}

// Pending words what [Timer.Apply] would do, and is empty if that is nothing.
func (t Timer) Pending(ctx context.Context) string {
	wanted := t.Subject.Cluster.Backups
	switch {
	case wanted == nil && slices.ContainsFunc([]string{timerFile, serviceFile, settings.Path()}, t.Host.Exists):
		return "remove the backup timer; its archives stay"
	case wanted == nil:
		return ""
	}
	stored, err := Scheduled(t.Host)
	if err != nil || *stored.Cluster.Backups != *wanted || !t.runs(ctx) {
		return fmt.Sprintf("back up every %s to %s, and keep %d", wanted.Every, directoryOf(wanted), wanted.Keep)
	}
	if encoded, err := settings.Encode(t.Subject); err != nil || !t.holds(settings.Path(), encoded) {
		return "update the backup timer's copy of cluster.yaml and of the list of control planes"
	}
	return ""
}

func (t Timer) runs(ctx context.Context) bool {
	state, _ := t.Host.Unit(ctx, TimerUnit, "UnitFileState", "ActiveState") // a timer whose state is unknown is installed again
	return state["UnitFileState"] == "enabled" && state["ActiveState"] == "active" &&
		t.Host.Exists(serviceFile) && t.holds(timerFile, t.timerText())
}

func (t Timer) holds(name string, content []byte) bool {
	present, err := t.Host.ReadFile(name)
	return err == nil && bytes.Equal(present, content)
}

func (t Timer) timerText() []byte {
	return fmt.Appendf(nil, timerText, int64(t.Subject.Cluster.Backups.Period().Seconds()))
}

// Warnings says why the timer's backups will fail on that node. That is no reason to stop a join or a restore.
func (t Timer) Warnings(node string) bootstrap.Findings {
	if wanted := t.Subject.Cluster.Backups; wanted != nil {
		if err := checkDirectory(t.Host, wanted); err != nil {
			return bootstrap.Findings{checks.BackupStale.Finding(node, "has a timer whose backups will fail: "+err.Error(), diag.Fix(err))}
		}
	}
	return nil
}

// Apply installs, changes or removes the timer.
func (t Timer) Apply(ctx context.Context) error {
	h := t.Host
	if t.Subject.Cluster.Backups == nil {
		return t.remove(ctx)
	}
	program, err := kubelet.ProgramWith(ctx, h, "host", "backup")
	if err != nil {
		return err
	}
	encoded, err := settings.Encode(t.Subject)
	if err != nil {
		return err
	}
	// From here until the last step the timer is not active, so that a run which is cut off stays pending.
	if h.Exists(timerFile) {
		if err := h.Systemctl(ctx, "stop", TimerUnit); err != nil {
			return err
		}
	}
	err = errors.Join(
		h.WriteUnprinted(settings.Path(), encoded, 0o600),
		h.WriteFile(serviceFile, fmt.Appendf(nil, serviceText, program), 0o644),
		h.WriteFile(timerFile, t.timerText(), 0o644),
	)
	if err != nil {
		return err
	}
	if err := h.Systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	return h.Systemctl(ctx, "enable", "--now", TimerUnit)
}

func (t Timer) remove(ctx context.Context) error {
	h := t.Host
	if h.Exists(timerFile) {
		if err := h.Systemctl(ctx, "disable", "--now", TimerUnit); err != nil {
			return err
		}
	}
	if err := errors.Join(h.Remove(timerFile), h.Remove(serviceFile)); err != nil {
		return err
	}
	if err := h.Systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	return settings.Remove(h)
}
