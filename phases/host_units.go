package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// HostUnits enables the systemd units that cluster.yaml asks for, on a node that has joined.
func HostUnits() Workflow[*HostUnitsRun] {
	return Workflow[*HostUnitsRun]{
		{Name: "identify", Summary: "Find which VM this is", Required: true, Run: identifyForUnits},
		{Name: "services", Summary: "Enable the kubelet, and the systemd units that cluster.yaml asks for", Run: enableUnits},
		{Name: "remove", Summary: "Remove the units that cluster.yaml no longer asks for", Run: removeUnits},
		{Name: "backups", Summary: "Install, change or remove the backup timer", Run: updateOwnBackupTimer},
		{Name: "restart", Summary: "Restart this program's units that still run an earlier build", Run: restartUnits},
	}
}

// HostUnitsRun is one run of [HostUnits]. Close it afterwards.
type HostUnitsRun struct {
	Options

	// The run fills in the rest.

	Result   HostUnitsResult
	Findings bootstrap.Findings

	frame
	self *node.Local
}

// HostUnitsResult lists the units that were enabled or, in a dry run, would be.
type HostUnitsResult struct {
	Node  string   `json:"node"`
	Units []string `json:"units"`
	// Restarted lists those that ran an earlier build.
	Restarted []string `json:"restarted,omitempty"`
	// Removed lists those that cluster.yaml no longer asks for.
	Removed []string `json:"removed,omitempty"`
	// Backups words the change to the backup timer.
	Backups string `json:"backups,omitempty"`
}

func identifyForUnits(ctx context.Context, r *HostUnitsRun) error {
	rc := r.start(r.Options, &r.Findings)
	setup, err := identifySetup(ctx, rc)
	if err != nil {
		return err
	}
	if err := setup.CheckPlace(); err != nil {
		return err
	}
	if !setup.Finished() {
		return node.ErrNotJoined
	}
	r.self, r.Result = setup.Local, HostUnitsResult{Node: setup.Name, Units: []string{}}
	_, err = rc.LockNode(ctx, "host units")
	return err
}

func enableUnits(ctx context.Context, r *HostUnitsRun) error {
	for _, unit := range missingUnits(ctx, r.self) {
		if err := unit.enable(ctx, r.self.Host); err != nil {
			return err
		}
		r.Result.Units = append(r.Result.Units, unit.name)
	}
	return nil
}

func removeUnits(ctx context.Context, r *HostUnitsRun) error {
	if !hasSurplusWatcher(r.self) {
		return nil
	}
	r.Result.Removed = append(r.Result.Removed, recovery.WatchUnit)
	return recovery.RemoveWatch(ctx, r.self.Host)
}

func wantsWatcher(self *node.Local) bool { return self.Cluster.RecoverWatch && self.IsControlPlane() }

// hasSurplusWatcher is false for a watcher that its operator has set up.
func hasSurplusWatcher(self *node.Local) bool {
	return !wantsWatcher(self) && self.Host.Exists(recovery.WatchDropIn)
}

// restartUnits cuts no kubelet change short, since the run holds the node's lock.
func restartUnits(ctx context.Context, r *HostUnitsRun) error {
	for _, name := range outdatedUnits(ctx, r.self.Host, false) {
		if err := r.self.Host.Systemctl(ctx, "try-restart", name); err != nil {
			return err
		}
		r.Result.Restarted = append(r.Result.Restarted, name)
	}
	return nil
}

func outdatedUnits(ctx context.Context, h *host.Host, installing bool) []string {
	return lists.Filter([]string{wellknown.AgentUnit, recovery.WatchUnit}, func(name string) bool {
		return kubelet.RunsReplacedProgram(ctx, h, name, installing)
	})
}

// unit is a systemd unit that a node needs.
type unit struct {
	name   string
	enable func(context.Context, *host.Host) error
}

func missingUnits(ctx context.Context, self *node.Local) (missing []unit) {
	stateOf := func(name string) map[string]string {
		state, _ := self.Host.Unit(ctx, name, "UnitFileState", "ActiveState")
		return state
	}
	// kubeadm only starts the kubelet, and its rpm leaves it disabled, so the node would not come back from a reboot.
	if atBoot := stateOf(kubelet.Unit)["UnitFileState"]; atBoot == "disabled" || atBoot == "enabled-runtime" {
		enable := func(ctx context.Context, h *host.Host) error { return h.Systemctl(ctx, "enable", kubelet.Unit) }
		missing = append(missing, unit{kubelet.Unit, enable})
	}
	agentRuns := func() bool {
		state := stateOf(wellknown.AgentUnit)
		return state["UnitFileState"] == "enabled" && state["ActiveState"] == "active"
	}
	if self.Cluster.DynamicKubeletConfig && !agentRuns() {
		missing = append(missing, unit{wellknown.AgentUnit, kubelet.InstallAgent})
	}
	if wantsWatcher(self) && !recovery.WatchInstalled(ctx, self.Host) {
		missing = append(missing, unit{recovery.WatchUnit, recovery.InstallWatch})
	}
	return missing
}
