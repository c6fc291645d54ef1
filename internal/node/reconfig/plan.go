package reconfig

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Baseline is a kubelet before a change.
type Baseline struct {
	Config  *kubelet.Config
	Running kubelet.Running
}

// ReadBaseline reads a node's files and, if it is running, asks its kubelet.
func ReadBaseline(ctx context.Context, service kubelet.Service) (Baseline, error) {
	config, err := service.Load(ctx)
	if err != nil || !service.Host.Live() {
		return Baseline{Config: config, Running: kubelet.Running{Unread: host.ErrNotLive}}, err
	}
	return Baseline{Config: config, Running: service.Observe(ctx, config)}, nil
}

// current is a field's value in the running kubelet or, where that is not known, in its files.
func (s Baseline) current(name string) kubelet.Value {
	if s.Running.Fields != nil && s.Config.Confirmable(name) {
		return s.Running.Fields[name]
	}
	return s.Config.Get(name)
}

// SettingChange is a field that a change gives another value.
type SettingChange struct {
	Name string        `json:"name"`
	From kubelet.Value `json:"from"`
	To   kubelet.Value `json:"to"`
}

// Plan is a change that is worked out, and not yet made.
type Plan struct {
	// Differences is fit to print: it holds no secret.
	Differences []SettingChange
	// MovedFlags lists the flags that are removed.
	MovedFlags []string
	// FlagChanges lists those that a plan of [PlanFlags] makes.
	FlagChanges []FlagChange
	// Files lists the files that are written or removed.
	Files []string
	// Restart says whether the kubelet is restarted.
	Restart  bool
	Findings bootstrap.Findings

	before Baseline
	after  *kubelet.Config
	// ofFlags says that the proof is the process's command line, and not /configz.
	ofFlags bool
	// readBack lists the fields that the kubelet must report as after has them.
	readBack []string
	// staleState lists the kubelet's state files that are removed.
	staleState []kubelet.File
	// history gives what `kubelet rollback` can undo once this change stands.
	history func(past []record, this record) []record
}

// newPlan compares two states. asked lists the fields that the change is about, whether or not they differ.
func newPlan(before Baseline, after *kubelet.Config, asked []string) *Plan {
	plan := &Plan{Differences: []SettingChange{}, Files: []string{}, before: before, after: after}
	plan.history = func(past []record, _ record) []record { return past }
	names := slices.Concat(before.Config.Settings.Fields().Names(), after.Settings.Fields().Names(), asked)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		from, to := before.current(name), after.Get(name)
		changesFiles := !kubelet.SameSetting(name, before.Config.Get(name), to)
		if !changesFiles && !slices.Contains(asked, name) {
			continue
		}
		plan.readBack = append(plan.readBack, name)
		if kubelet.SameSetting(name, from, to) {
			from = before.Config.Get(name)
		}
		if !kubelet.SameSetting(name, from, to) {
			plan.Differences = append(plan.Differences, SettingChange{name, kubelet.Shown(name, from), kubelet.Shown(name, to)})
		}
	}
	for _, file := range after.CommandLine.Edits() {
		plan.Files = append(plan.Files, file.Path)
	}
	// Warnings about the rest of the node are for `kubelet explain`.
	plan.Findings = slices.DeleteFunc(after.Findings(), func(f bootstrap.Finding) bool {
		if f.Subject == cri.CgroupDriverField && f.Check != checks.KubeletSettingHidden.ID {
			return !plan.changes(cri.CgroupDriverField)
		}
		return f.Severity == bootstrap.SeverityWarning
	})
	plan.restartIf(len(plan.Differences) > 0 || len(before.Config.CommandLine.Flags) != len(after.CommandLine.Flags))
	return plan
}

func (p *Plan) restartIf(needed bool) {
	if needed && !p.Restart {
		p.Restart = true
		p.Findings = slices.Concat(p.Findings, p.before.Config.PendingRestart(p.before.Running), p.drainAdvice())
	}
}

func (p *Plan) changes(field string) bool {
	return slices.ContainsFunc(p.Differences, func(d SettingChange) bool { return kubelet.Within(d.Name, field) })
}

// refuseHidden reports each wanted field that something stronger than the drop-in gives another value.
func (p *Plan) refuseHidden(dropIn string, wanted kubelet.Fields) {
	var findings bootstrap.Findings
	hidden := checks.KubeletSettingHidden.As(bootstrap.SeverityError)
	for _, name := range wanted.Names() {
		setting := p.after.Settings[name]
		if setting.Source == dropIn || setting.Value.Same(wanted[name]) {
			continue
		}
		subject, by, fix := name, setting.Source, "remove it from "+setting.Source
		if setting.Flag != "" {
			subject, by = kubelet.FlagScope(name), setting.Flag+" in "+by
			fix = fmt.Sprintf("remove %s from %s; `kubeadm-vsphere kubelet apply --move-flag` does that as part of a change",
				setting.Flag, setting.Source)
		}
		message := fmt.Sprintf("%s would hide the change: %s would stay %s, and not become %s",
			by, name, kubelet.Shown(name, setting.Value), kubelet.Shown(name, wanted[name]))
		findings = append(findings, hidden.Finding(subject, message, fix))
	}
	p.Findings = append(p.Findings, kubelet.FirstOfEachSubject(findings)...)
	// This flag sets no field, and /configz does not show it: the kubelet takes either one being true.
	flag, _ := p.after.CommandLine.Get("seccomp-default")
	if on, _ := strconv.ParseBool(flag.Value); on && wanted["seccompDefault"] == "false" {
		p.Findings = append(p.Findings, hidden.Finding("seccompDefault",
			"--seccomp-default in "+flag.Source+" would hide the change", "remove the flag from "+flag.Source))
	}
}

// dropInDir returns the folder from which the kubelet reads drop-ins, or refuses.
func (s Baseline) dropInDir() (string, error) {
	refuse := func(message, fix string) (string, error) {
		return "", bootstrap.Findings{checks.KubeletConfigDirUnused.Finding("--config-dir", message, fix)}.Err()
	}
	switch flag, _ := s.Config.CommandLine.Get("config-dir"); {
	case s.Config.DropInDir != "":
		return s.Config.DropInDir, nil
	case flag.Value != "":
		return refuse(fmt.Sprintf("names %s, which is a symbolic link: the kubelet would not read the change", flag.Value),
			fmt.Sprintf("give --config-dir the folder itself in %s, and restart the kubelet", flag.Source))
	case s.Config.Minor() == release.Oldest:
		return refuse("is not among the kubelet's flags, so it would not read the change",
			"set "+kubelet.AlphaVariable+"=1 in the kubelet's unit, "+kubelet.ConfigDirFix)
	}
	return refuse("is not among the kubelet's flags, so it would not read the change", kubelet.ConfigDirFix)
}

// Faults returns what a kubelet would refuse in all of its settings. Where its release is not known, that is what every release refuses.
func Faults(minor int, fields kubelet.Fields) []diag.Problem {
	if minor != 0 {
		return release.CheckKubelet(minor, fields.JSON())
	}
	faults := release.CheckKubelet(release.Newest, fields.JSON())
	for minor := release.Oldest; minor < release.Newest; minor++ {
		others := release.CheckKubelet(minor, fields.JSON())
		faults = slices.DeleteFunc(faults, func(f diag.Problem) bool {
			return !slices.ContainsFunc(others, func(other diag.Problem) bool { return other.Field == f.Field })
		})
	}
	return faults
}

// newFaults returns the faults that a change would bring. Fields depend on each other, so all settings are judged together.
func (p *Plan) newFaults(wanted kubelet.Fields) []diag.Problem {
	fields := p.after.Settings.Fields()
	for name, value := range wanted {
		if !value.Same(kubelet.Null) {
			fields[name] = value
		}
	}
	old := Faults(p.after.Minor(), p.before.Config.Settings.Fields())
	return slices.DeleteFunc(Faults(p.after.Minor(), fields), func(f diag.Problem) bool {
		return slices.Contains(old, f) && len(wanted.Below(f.Field)) == 0
	})
}
