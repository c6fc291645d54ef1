package reconfig

import (
	"bytes"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Rendered is what a bundle holds for a node's kubelet.
type Rendered struct {
	// Cluster is the cluster-wide KubeletConfiguration, and DropIn the pool's.
	Cluster, DropIn []byte
	// Services is the services' first subnet, and Resolved says that the node runs systemd-resolved. kubeadm goes by both.
	Services netip.Prefix
	Resolved bool
}

const overruledNote = "# `kubeadm-vsphere kubelet apply --bundle` has taken its settings out, until the next rollout.\n"

// PlanRendered works out the change that gives this node the files of one that joins its pool today: the pool's drop-in
// as rendered, and config.yaml as kubeadm would write it. An upgrade writes the same, so it finds nothing to lose.
func PlanRendered(before Baseline, rendered Rendered, options Options) (*Plan, error) {
	cluster, _, err := kubelet.ParseFields(rendered.Cluster)
	if err != nil {
		return nil, fmt.Errorf("the cluster's KubeletConfiguration: %w", err)
	}
	pool, _, err := kubelet.ParseFields(rendered.DropIn)
	if err != nil {
		return nil, fmt.Errorf("the pool's kubelet settings: %w", err)
	}
	wanted := Shared{Cluster: cluster, Pool: pool}.Wanted()
	line, moved := before.Config.CommandLine, []string(nil)
	if options.MoveFlags {
		if line, moved, err = before.moveFlags(wanted, kubelet.Fields{}); err != nil {
			return nil, err
		}
	}
	after, err := before.withClusterSettings(line, cluster, rendered)
	if err != nil {
		return nil, err
	}
	if after, err = before.withPoolSettings(after, pool, rendered.DropIn); err != nil {
		return nil, err
	}
	after, notes, err := withoutRolloutConflict(after)
	if err != nil {
		return nil, err
	}
	// A node's own drop-in is a deliberate exception.
	maps.DeleteFunc(wanted, func(name string, _ kubelet.Value) bool {
		return isDropIn(after.Settings[name].Source, host.LocalDropIn)
	})

	plan := newPlan(before, after, wanted.Names())
	// Files that change no value are left alone where an agent keeps the settings, or where writing them needs a new flag.
	byAgent := len(dropInNamed(after, host.RolloutDropIn).Fields) > 0
	if len(plan.Differences) == 0 && len(moved) == 0 && (byAgent || plan.Restart) {
		plan, notes = newPlan(before, before.Config, wanted.Names()), nil
	}
	if len(plan.Files) > 0 {
		checked := maps.Clone(wanted)
		maps.DeleteFunc(checked, func(name string, _ kubelet.Value) bool { return after.IgnoresInDropIns(name) && pool[name] == "" })
		if err := plan.validate(nil, checked); err != nil {
			return nil, err
		}
	}
	plan.MovedFlags, plan.Findings = moved, append(plan.Findings, notes...)
	plan.reportHidden(wanted)
	plan.discardStateIf(options.Drained)
	return plan, nil
}

func isDropIn(file, usual string) bool { return path.Base(file) == path.Base(usual) }

// dropInNamed finds one of this tool's drop-ins, in whichever folder the kubelet reads.
func dropInNamed(config *kubelet.Config, usual string) kubelet.Layer {
	for _, layer := range config.DropIns {
		if layer.Path == path.Join(config.DropInDir, path.Base(usual)) {
			return layer
		}
	}
	return kubelet.Layer{}
}

func (s Baseline) withClusterSettings(line *kubelet.CommandLine, cluster kubelet.Fields, rendered Rendered) (*kubelet.Config, error) {
	file := s.Config.File
	if file.Fields == nil {
		return nil, diag.WithFix(fmt.Errorf("the kubelet has no configuration file that can be read, such as %s", host.KubeletConfig),
			"run `kubeadm-vsphere init` or `join` here first; on a node that has joined, `kubeadm-vsphere kubelet explain` names the fault")
	}
	patch := kubelet.KubeadmPatch(file.Fields, cluster, rendered.Services)
	if patch["resolvConf"] == kubelet.Null && rendered.Resolved {
		patch["resolvConf"] = kubelet.Value(strconv.Quote(kubelet.ResolvedConf))
	}
	if len(patch) == 0 {
		return line.Config()
	}
	content, err := patch.Patch(file.Content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Path, err)
	}
	return line.Config(kubelet.File{Path: file.Path, Content: content})
}

// withPoolSettings replaces the pool's drop-in unless it means the same. A kubelet that reads no drop-ins gets the flag for it.
func (s Baseline) withPoolSettings(config *kubelet.Config, pool kubelet.Fields, content []byte) (*kubelet.Config, error) {
	present := dropInNamed(config, host.PoolDropIn)
	damaged := present.Path != "" && present.Fields == nil
	if !damaged && sameSettings(kubelet.Resolve(config.File.Fields, present.Fields), kubelet.Resolve(config.File.Fields, pool)) {
		return config, nil
	}
	line := config.CommandLine
	if line.Value("config-dir", "") == "" {
		line, err := line.With("config-dir", host.DropInDir)
		if err != nil {
			return nil, err
		}
		return line.Config(kubelet.File{Path: host.PoolDropIn, Content: content})
	}
	folder, err := s.dropInDir()
	if err != nil {
		return nil, err
	}
	return line.Config(kubelet.File{Path: path.Join(folder, path.Base(host.PoolDropIn)), Content: content})
}

func sameSettings(a, b kubelet.Fields) bool {
	return !slices.ContainsFunc(a.NamesWith(b), func(name string) bool { return !kubelet.SameSetting(name, a[name], b[name]) })
}

// withoutRolloutConflict empties a rollout's drop-in that would overrule the bundle. The file and its
// first line stay: an agent that found them gone would write the earlier revision again.
func withoutRolloutConflict(config *kubelet.Config) (*kubelet.Config, bootstrap.Findings, error) {
	rolledOut := dropInNamed(config, host.RolloutDropIn)
	if len(rolledOut.Fields) == 0 {
		return config, nil, nil
	}
	var header []byte
	if first, _, _ := bytes.Cut(rolledOut.Content, []byte("\n")); bytes.HasPrefix(first, []byte("#")) {
		header = slices.Concat(first, []byte("\n"))
	}
	content := slices.Concat(header, []byte(overruledNote), kubelet.Fields{}.YAML())
	emptied, err := config.CommandLine.Config(kubelet.File{Path: rolledOut.Path, Content: content})
	if err != nil || sameSettings(config.Settings.Fields(), emptied.Settings.Fields()) {
		return config, nil, err
	}
	return emptied, bootstrap.Findings{checks.Drift.As(bootstrap.SeverityInfo).Finding(rolledOut.Path,
		"holds a rollout's earlier settings, which the bundle's replace on this node; an agent goes on reporting that revision",
		"with dynamicKubeletConfig, `kubeadm-vsphere up` or `kubeadm-vsphere kubelet rollout` gives it the new one")}, nil
}

// reportHidden refuses a change that a flag or a foreign drop-in hides. What was hidden before, and does not change, is a warning.
func (p *Plan) reportHidden(wanted kubelet.Fields) {
	config := p.before.Config
	given := kubelet.Resolve(config.File.Fields, dropInNamed(config, host.PoolDropIn).Fields, dropInNamed(config, host.RolloutDropIn).Fields)
	changed, unchanged := kubelet.Fields{}, kubelet.Fields{}
	for name, value := range wanted {
		switch source := p.after.Settings[name].Source; {
		case source == p.after.File.Path, source == kubelet.DefaultSource, isDropIn(source, host.PoolDropIn):
		case kubelet.SameSetting(name, given[name], value):
			unchanged[name] = value
		default:
			changed[name] = value
		}
	}
	p.refuseHidden(host.PoolDropIn, changed)
	refused := len(p.Findings)
	p.refuseHidden(host.PoolDropIn, unchanged)
	for i := refused; i < len(p.Findings); i++ {
		p.Findings[i].Severity = bootstrap.SeverityWarning
	}
}
