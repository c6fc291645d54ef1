// Package hostprep makes a Linux host fit to be a node. Each part looks at the host, and returns the steps that are missing.
// Looking changes nothing and needs no network.
package hostprep

import (
	"context"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/packages"
)

// Preparation is one look at a host.
type Preparation struct {
	Host      *host.Host
	Installer packages.Installer
	Wanted

	// Findings grows as the parts look.
	Findings bootstrap.Findings

	// joined says that kubeadm has made the host a node, whose pods a change could disturb.
	joined bool
	// installing lists the packages that an earlier step of this run brings.
	installing []packages.Package
	due        []string
}

// New starts a look at a host. On one that has joined, the kubelet's own settings count beside the wanted ones.
func New(installer packages.Installer, wanted Wanted) (_ *Preparation, err error) {
	h := installer.Host
	p := &Preparation{Host: h, Installer: installer, Wanted: wanted}
	p.joined = h.Exists(host.KubeletKubeconfig) || h.Exists(host.APIServerManifest)
	if p.joined {
		p.followKubelet()
	}
	p.due, _, err = dueState.Read(h)
	return p, err
}

// Step is one change.
type Step struct {
	// Lines say what it does, each as an order.
	Lines []string
	Do    func(context.Context) error
}

// What names the step in an error.
func (s Step) What() string {
	if len(s.Lines) > 1 {
		return "install the packages"
	}
	return s.Lines[0]
}

func step(line string, do func(context.Context) error) Step {
	return Step{Lines: []string{line}, Do: do}
}

func (p *Preparation) note(finding bootstrap.Finding) { p.Findings = append(p.Findings, finding) }

func (p *Preparation) write(path, content string) Step {
	return step("write "+path, func(context.Context) error { return owned.Write(p.Host, path, []byte(content)) })
}

func (p *Preparation) systemctl(line string, args ...string) Step {
	return step(line, func(ctx context.Context) error { return p.Host.Systemctl(ctx, args...) })
}

// dueState lists the files that have changed, and that their service has yet to read. It makes a rerun finish a run that was killed.
var dueState = host.State[[]string]{Name: "restarts.json", Version: 1}

// needingRestart has a step first record that a file's service must be restarted.
func (p *Preparation) needingRestart(path string, change Step) Step {
	p.due = append(p.due, path)
	return Step{Lines: change.Lines, Do: func(ctx context.Context) error {
		due, _, err := dueState.Read(p.Host)
		if err != nil {
			return err
		}
		if err := dueState.Write(p.Host, lists.Union(due, path)); err != nil {
			return err
		}
		return change.Do(ctx)
	}}
}

func (p *Preparation) isDue(path string) bool { return slices.Contains(p.due, path) }

// restarted records that a service has read these files.
func (p *Preparation) restarted(paths ...string) error {
	due, _, err := dueState.Read(p.Host)
	if err != nil {
		return err
	}
	due = slices.DeleteFunc(due, func(path string) bool { return slices.Contains(paths, path) })
	if len(due) == 0 {
		return dueState.Remove(p.Host)
	}
	return dueState.Write(p.Host, due)
}

// replaceable reports whether a file may be written: it is absent, ours, or a package's untouched default.
func (p *Preparation) replaceable(ctx context.Context, file owned.File) bool {
	return !file.Foreign() || packages.Pristine(ctx, p.Host, file.Path, file.Content)
}

// unitState is whether a service runs, and whether it starts at boot.
type unitState struct{ exists, active, disabled, masked bool }

func (p *Preparation) unit(ctx context.Context, name string) (unitState, error) {
	values, err := p.Host.Unit(ctx, name, "LoadState", "ActiveState", "UnitFileState")
	return unitState{
		exists:   values["LoadState"] != "not-found",
		active:   values["ActiveState"] == "active",
		disabled: values["UnitFileState"] == "disabled" || values["UnitFileState"] == "enabled-runtime",
		masked:   values["LoadState"] == "masked",
	}, err
}

// enable makes a package's service start at boot, and returns its state before that.
func (p *Preparation) enable(ctx context.Context, name packages.Package) ([]Step, unitState, error) {
	service := string(name) + ".service"
	state, err := p.unit(ctx, service)
	switch {
	case err != nil:
	case state.masked:
		p.note(p.blocking().Finding(service, "is masked, and so cannot start", "run `systemctl unmask "+service+"`"))
	case state.disabled, !state.exists && slices.Contains(p.installing, name):
		return []Step{p.systemctl("enable "+service, "enable", service)}, state, nil
	}
	return nil, state, err
}

// Kubelet has the kubelet start at boot. It is kubeadm that starts it first.
func (p *Preparation) Kubelet(ctx context.Context) ([]Step, error) {
	steps, _, err := p.enable(ctx, packages.Kubelet)
	return steps, err
}

// blocking is the check for a setting that keeps a node from working. On one that has joined it only warns, and holds up no upgrade.
func (p *Preparation) blocking() checks.Check {
	if p.joined {
		return advice
	}
	return checks.HostSettingConflict
}

var advice = checks.HostSettingConflict.As(bootstrap.SeverityWarning)
