package hostprep

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/packages"
)

// Packages installs what is missing, in one go. It leaves a node that has joined to `upgrade`.
func (p *Preparation) Packages(ctx context.Context) ([]Step, error) {
	if p.joined {
		return nil, nil
	}
	names, err := p.missingPackages(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if err := p.Installer.Obstacle(ctx, name); err != nil {
			p.note(checks.HostUnsupported.Finding(string(name), fmt.Sprintf("cannot be installed: %v", err), diag.Fix(err)))
			return nil, nil
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	p.installing = names
	source, err := p.Installer.Source(names, p.Release)
	if err != nil {
		return nil, err
	}
	lines := lists.Map(names, func(name packages.Package) string {
		if name.Versioned() {
			return fmt.Sprintf("install %s %s", name, p.Release)
		}
		return "install " + string(name)
	})
	if p.Installer.HasCommand() {
		lines = slices.Insert(lines, 0, "use your install command")
	} else if source != "" {
		lines = slices.Insert(lines, 0, "use the package repository "+source)
	}
	return []Step{{Lines: lines, Do: func(ctx context.Context) error { return p.Installer.InstallAll(ctx, names, p.Release) }}}, nil
}

func (p *Preparation) missingPackages(ctx context.Context) ([]packages.Package, error) {
	absent := func(program string) bool { return p.Host.LookPath(program) == "" }
	names := lists.Filter([]packages.Package{packages.Kubeadm, packages.Kubelet}, func(name packages.Package) bool {
		return !p.Installer.Has(ctx, name, p.Release)
	})
	// These are no reason to touch a host that has the right kubeadm and kubelet.
	if len(names) > 0 && !p.Installer.HasCommand() {
		if absent("kubectl") || p.Installer.KubectlFollows(ctx) && p.Installer.Obstacle(ctx, packages.Kubectl) == nil {
			names = append(names, packages.Kubectl)
		}
		if absent("crictl") {
			names = append(names, packages.CRITools)
		}
		const lastToNeedConntrack = 31
		if absent("conntrack") && p.Release.Minor() <= lastToNeedConntrack {
			names = append(names, packages.Conntrack)
		}
	}
	if p.usesContainerd() && !p.hasContainerd() {
		names = append(names, packages.Containerd)
	}
	cutShort, err := p.Installer.Unfinished()
	return lists.Union(names, cutShort...), err
}
