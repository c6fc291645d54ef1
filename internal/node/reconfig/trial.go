package reconfig

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Trial makes changes to a node's kubelet. Its caller holds the node's lock.
type Trial struct {
	kubelet.Service
	Progress *term.Progress
}

// Outcome is what is known about a change that stands.
type Outcome struct {
	// ReadBack says that the running kubelet reported the values.
	ReadBack bool
	Findings bootstrap.Findings
}

// UndoneError says that a change failed.
type UndoneError struct {
	Cause error
	// Restore is why the earlier state is not confirmed. It is nil if that state is back and healthy.
	Restore error
}

func (e *UndoneError) Error() string {
	if e.Restore != nil {
		return fmt.Sprintf("%v\nthe way back failed too: %v", e.Cause, e.Restore)
	}
	return fmt.Sprintf("%v\nthe change is undone, and the kubelet runs as before", e.Cause)
}

func (e *UndoneError) Unwrap() error { return e.Cause }

// Run makes a planned change and proves it, or undoes it.
func (t Trial) Run(ctx context.Context, plan *Plan) (Outcome, error) {
	state, _, err := journalFile.Read(t.Host)
	if err != nil {
		return Outcome{}, err
	}
	change, err := t.record(plan)
	switch {
	case err != nil:
		return Outcome{}, err
	case t.Host.Gate.DryRun:
		return Outcome{}, t.apply(ctx, plan, change)
	case len(change.Edits) == 0 && !change.Restart:
		return t.readBack(ctx, plan)
	}

	if err := t.begin(ctx, journal{Pending: &change, History: state.History}); err != nil {
		return Outcome{}, errors.Join(err, journalFile.Write(t.Host, state))
	}
	var outcome Outcome
	if err = t.apply(ctx, plan, change); err == nil {
		outcome, err = t.readBack(ctx, plan)
	}
	if err == nil {
		err = journalFile.Write(t.Host, journal{History: plan.history(state.History, change)})
	}
	if err != nil {
		// An interrupt ends the change, but not the undoing.
		ctx = context.WithoutCancel(ctx)
		t.Progress.Printf("The change failed; restoring the last good state")
		restore := t.undo(ctx, change, state.History)
		if restore == nil {
			restore = t.confirmRestored(ctx, plan)
		}
		return Outcome{}, &UndoneError{Cause: err, Restore: restore}
	}
	return outcome, nil
}

// Lock takes the node's lock, as every command does that changes the node. It first undoes a kubelet change that
// was cut off, which the command would otherwise back up or build on, and reports whether there was one.
func (t Trial) Lock(ctx context.Context, holder string) (unlock func(), undone bool, err error) {
	if unlock, err = t.Host.Flock(holder); err != nil {
		return nil, false, err
	}
	if undone, err = t.undoPending(ctx); err != nil {
		unlock()
		return nil, undone, err
	}
	return unlock, undone, nil
}

func (t Trial) undoPending(ctx context.Context) (bool, error) {
	state, _, err := journalFile.Read(t.Host)
	if err != nil || state.Pending == nil {
		return false, err
	}
	t.Progress.Printf("Undoing a kubelet change that was cut off")
	return true, t.undo(ctx, *state.Pending, state.History)
}

func (t Trial) record(plan *Plan) (record, error) {
	change := record{Restart: plan.Restart && (t.Host.Live() || t.Host.Gate.DryRun)}
	for _, file := range plan.after.CommandLine.Edits() {
		before, err := kubelet.ReadFile(t.Host, file.Path)
		if err != nil {
			return change, err
		}
		change.Edits = append(change.Edits, edit{Before: before, After: file})
	}
	for _, file := range stateFiles {
		if !slices.ContainsFunc(file.fields, plan.changes) {
			continue
		}
		before, err := kubelet.ReadFile(t.Host, path.Join(plan.before.Config.RootDir(), file.name))
		if err != nil {
			return change, err
		}
		change.State = append(change.State, before)
	}
	return change, nil
}

// begin makes sure that the change is undone even if this process, or the machine, stops.
func (t Trial) begin(ctx context.Context, state journal) error {
	if !t.Host.Live() {
		return journalFile.Write(t.Host, state)
	}
	if err := t.installGuard(ctx); err != nil {
		return err
	}
	if err := journalFile.Write(t.Host, state); err != nil {
		return err
	}
	return t.Host.Systemctl(ctx, "restart", "--no-block", GuardUnit)
}

func (t Trial) apply(ctx context.Context, plan *Plan, change record) error {
	for _, e := range change.Edits {
		if err := e.After.Write(t.Host); err != nil {
			return err
		}
	}
	if !change.Restart {
		return nil
	}
	if err := t.replaceState(ctx, plan.staleState); err != nil {
		return err
	}
	if !t.Host.Gate.DryRun {
		t.Progress.Printf("Restarting the kubelet, and watching that it stays healthy")
	}
	return t.Restart(ctx)
}

// replaceState stops the kubelet first, since a running one may write its state files at any time.
func (t Trial) replaceState(ctx context.Context, files []kubelet.File) error {
	if len(files) > 0 && t.Host.Live() {
		if err := t.Host.Systemctl(ctx, "stop", kubelet.Unit); err != nil {
			return err
		}
	}
	for _, file := range files {
		if err := file.Write(t.Host); err != nil {
			return err
		}
	}
	return nil
}

func (t Trial) readBack(ctx context.Context, plan *Plan) (Outcome, error) {
	if !t.Host.Live() {
		return Outcome{Findings: bootstrap.Findings{checks.NotChecked.Finding(kubelet.Unit,
			"a copy has no kubelet to restart and ask, so only files were changed", "")}}, nil
	}
	if plan.ofFlags {
		return t.readBackFlags(ctx, plan)
	}
	running := plan.before.Running
	if plan.Restart {
		running.Fields, running.Unread = t.AwaitConfigz(ctx, plan.after)
	}
	switch {
	case ctx.Err() != nil:
		return Outcome{}, context.Cause(ctx)
	case running.Unread != nil && plan.changes("serverTLSBootstrap") && plan.after.Get("serverTLSBootstrap") == "true":
		return Outcome{Findings: bootstrap.Findings{checks.KubeletNotReadBack.Finding(kubelet.Unit,
			"the values were not read back, and until its serving certificate is approved the kubelet serves no logs, exec or metrics: "+
				running.Unread.Error(),
			"approve this node's request, which `kubectl get csr` lists, with `kubectl certificate approve`")}}, nil
	case running.Unread != nil && plan.before.Running.Unread == nil && !errors.Is(running.Unread, kubelet.ErrConfigzClosed):
		return Outcome{}, fmt.Errorf("the kubelet's server answered before the change, and now does not: %w", running.Unread)
	case running.Unread != nil:
		return Outcome{Findings: bootstrap.Findings{checks.KubeletNotReadBack.Finding(kubelet.Unit,
			"the values were not read back: "+running.Unread.Error(), kubelet.FixFor(running.Unread))}}, nil
	}

	outcome := Outcome{ReadBack: true}
	if plan.changes("cgroupDriver") {
		outcome.Findings = append(outcome.Findings, checks.KubeletNotReadBack.Finding("cgroupDriver",
			"was not read back: a container runtime that names its own driver overrules it, and /configz does not show that",
			"set the same driver in the container runtime"))
	}
	return outcome, mismatch(plan.after, running.Fields, plan.readBack)
}

func mismatch(config *kubelet.Config, running kubelet.Fields, names []string) error {
	var wrong []string
	for _, name := range config.Unlike(running) {
		if slices.Contains(names, name) {
			wrong = append(wrong, fmt.Sprintf("%s is %s, not %s", name, kubelet.Shown(name, running[name]), kubelet.Shown(name, config.Get(name))))
		}
	}
	if len(wrong) > 0 {
		return errors.New("the running kubelet reports that " + strings.Join(wrong, "; "))
	}
	return nil
}

// undo restores the files and the kubelet. Until it has run to its end the change stays pending, so it can be run again.
func (t Trial) undo(ctx context.Context, change record, history []record) error {
	for _, e := range slices.Backward(change.Edits) {
		// What is not as the change left it was never written, or is somebody's later edit.
		written, err := e.After.IsOn(t.Host)
		if err == nil && written {
			err = e.Before.Write(t.Host)
		}
		if err != nil {
			return err
		}
	}
	var unhealthy error
	if change.Restart && t.Host.Live() {
		if err := t.replaceState(ctx, change.State); err != nil {
			return errors.Join(err, t.Restart(ctx))
		}
		unhealthy = t.Restart(ctx)
		if _, tried := errors.AsType[*kubelet.StartError](unhealthy); unhealthy != nil && !tried {
			return unhealthy
		}
	}
	// The history holds whole files, which a dry run must not print.
	markUndone := func() error { return journalFile.Write(t.Host, journal{History: history}) }
	if err := t.Host.Gate.Do("note that the kubelet change is undone", markUndone); err != nil {
		return err
	}
	if unhealthy != nil {
		return fmt.Errorf("the earlier files are back, but %w", unhealthy)
	}
	return nil
}

func (t Trial) confirmRestored(ctx context.Context, plan *Plan) error {
	if plan.ofFlags && plan.Restart && plan.before.Running.Flags != nil {
		return t.runsWith(ctx, plan.before.Config.CommandLine, plan.FlagChanges)
	}
	if plan.before.Running.Unread != nil || !plan.Restart {
		return nil
	}
	running, err := t.AwaitConfigz(ctx, plan.before.Config)
	if err != nil {
		return fmt.Errorf("the kubelet is healthy with the earlier files, but its values could not be read back: %w", err)
	}
	return mismatch(plan.before.Config, running, plan.readBack)
}
