package reconfig

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Options says what a change may do besides writing a drop-in.
type Options struct {
	// MoveFlags removes the flags that set the change's fields.
	MoveFlags bool
	// Drained says that the node runs no workload, so the kubelet's record of pinned CPUs and memory may be discarded.
	Drained bool
}

// identityFields tie a kubelet to its VM and its Node. Most are read only when the Node registers.
var identityFields = []string{"providerID", "podCIDR", "registerNode", "registerWithTaints"}

// untrustedInDumps are fields for which /configz does not show what was configured.
var untrustedInDumps = []string{"cgroupDriver", "failCgroupV1"}

const localHeader = "# This node's own settings. `kubeadm-vsphere kubelet apply` rewrites this file.\n"

// PlanLocal works out a change to this node's own drop-in. The error for a wrong request is [diag.Problems].
func PlanLocal(before Baseline, request *Request, options Options) (*Plan, error) {
	wanted, notes := before.wanted(request)
	if err := before.checkIdentity(request, wanted); err != nil {
		return nil, err
	}
	folder, err := before.dropInDir()
	if err != nil {
		return nil, err
	}
	dropIn := path.Join(folder, path.Base(host.LocalDropIn))
	fields, err := before.mergeLocal(dropIn, request, wanted)
	if err != nil {
		return nil, err
	}

	line, moved := before.Config.CommandLine, []string(nil)
	if options.MoveFlags {
		if line, moved, err = before.moveFlags(wanted, fields); err != nil {
			return nil, err
		}
	}
	var edits []kubelet.File
	if len(wanted) > 0 {
		edits = append(edits, kubelet.File{Path: dropIn, Content: append([]byte(localHeader), fields.YAML()...), Absent: len(fields) == 0})
	}
	after, err := line.Config(edits...)
	if err != nil {
		return nil, err
	}

	// What is only taken out of the drop-in has no value to insist on.
	maps.DeleteFunc(wanted, func(name string, _ kubelet.Value) bool { return fields[name] == "" })
	plan := newPlan(before, after, wanted.Names())
	// A kubelet that cannot be asked may have started before the other files got these values.
	plan.restartIf(len(plan.Files) > 0 && before.Running.Unread != nil && !errors.Is(before.Running.Unread, host.ErrNotLive))
	if err := plan.validate(request, wanted); err != nil {
		return nil, err
	}
	plan.MovedFlags, plan.Findings = moved, append(plan.Findings, notes...)
	plan.refuseHidden(dropIn, wanted)
	plan.discardStateIf(options.Drained)
	plan.history = addToHistory
	return plan, nil
}

func (p *Plan) validate(request *Request, wanted kubelet.Fields) error {
	var problems diag.Problems
	for _, fault := range p.newFaults(wanted) {
		problems = append(problems, request.problem(fault.Field, fault.Message, fault.Fix))
	}
	for _, name := range wanted.Names() {
		if p.after.IgnoresInDropIns(name) {
			problems = append(problems, request.problem(name,
				"is passed over in a drop-in by a kubelet before 1.32", "set it in "+p.after.File.Path+", or upgrade first"))
		}
	}
	if p.after.Minor() == 0 {
		p.Findings = append(p.Findings, checks.NotChecked.Finding("kubelet version",
			"is not known from a copy, so fields and feature gates of any supported release were accepted", ""))
	}
	return problems.Err()
}

// wanted returns the fields that a request is about: all of a file, and of a dump those that differ.
func (s Baseline) wanted(request *Request) (wanted kubelet.Fields, notes bootstrap.Findings) {
	wanted = maps.Clone(request.Fields)
	for _, name := range wanted.Names() {
		same := wanted[name].Same(s.current(name))
		switch {
		case same && slices.Contains(identityFields, name):
		case !request.Dump:
			continue
		case same || s.Running.Fields != nil && wanted[name].Same(s.Running.Fields[name]):
		case slices.Contains(untrustedInDumps, name), s.Running.Fields == nil && !s.Config.Confirmable(name):
			notes = append(notes, checks.NotChecked.Finding(name,
				"is not taken from the dump, since the kubelet fills it in by itself", "to change it, apply a file that holds only this field"))
		default:
			continue
		}
		delete(wanted, name)
	}
	return wanted, notes
}

func (s Baseline) checkIdentity(request *Request, wanted kubelet.Fields) error {
	var problems diag.Problems
	for _, name := range identityFields {
		if _, set := wanted[name]; set {
			problems = append(problems, request.problem(name, "is part of the node's identity, which a running node cannot change",
				"remove it from the file; to change it, run `kubeadm-vsphere remove` and `reset` for the node, and join it again"))
		}
	}
	return problems.Err()
}

// mergeLocal returns the drop-in's new content. A null takes a field out of it: written
// there, it would give the kubelet's default in place of kubeadm's, or no eviction thresholds at all.
func (s Baseline) mergeLocal(dropIn string, request *Request, wanted kubelet.Fields) (kubelet.Fields, error) {
	fields := kubelet.Fields{}
	for _, layer := range s.Config.DropIns {
		if layer.Path == dropIn && layer.Fields == nil {
			return nil, diag.WithFix(fmt.Errorf("%s cannot be read, and its settings would be lost", dropIn),
				"correct it, or move it out of the folder")
		} else if layer.Path == dropIn {
			fields = maps.Clone(layer.Fields)
		}
	}
	isSet := func(name string) bool { return s.Config.Settings[name].Source != kubelet.DefaultSource }
	var problems diag.Problems
	for _, name := range wanted.Names() {
		local, elsewhere := fields.Below(name), s.Config.Settings.Fields().Below(name)
		switch {
		case wanted[name] != kubelet.Null:
			maps.DeleteFunc(fields, func(other string, _ kubelet.Value) bool {
				return kubelet.Within(name, other) && kubelet.MapOf(name) != name
			})
			fields[name] = wanted[name]
		case len(local) > 0 && fields[name] != kubelet.Null:
			maps.DeleteFunc(fields, func(other string, _ kubelet.Value) bool { return local[other] != "" })
		case len(elsewhere) > 0 && kubelet.MapOf(name) != name:
			fields[name] = kubelet.Null // the only way to take one entry out of a map
		case slices.ContainsFunc(elsewhere.Names(), isSet):
			problems = append(problems, request.problem(name,
				fmt.Sprintf("is null, which takes a field out of %s; but its value comes from: %s",
					dropIn, s.Config.Settings[elsewhere.Names()[0]].Source),
				"write the value that you want"))
		}
	}
	return fields, problems.Err()
}

// moveFlags removes the flags that set wanted fields. What else such a flag says moves into the drop-in's fields.
func (s Baseline) moveFlags(wanted, fields kubelet.Fields) (line *kubelet.CommandLine, moved []string, err error) {
	line = s.Config.CommandLine
	for _, name := range wanted.Names() {
		flag, given := line.Get(kubelet.FlagOf(name))
		if !given || kubelet.MapOf(name) == "featureGates" && s.Config.Settings[name].Flag == "" {
			continue
		}
		if line, err = line.Without(flag.Name); err != nil {
			return nil, nil, err
		}
		moved = append(moved, "--"+flag.Name)
		for other, setting := range s.Config.Settings {
			if _, asked := wanted[other]; !asked && setting.Flag == "--"+flag.Name {
				fields[other] = setting.Value
			}
		}
	}
	return line, moved, nil
}
