// Package packages gets a node its programs: through apt or dnf, or through a shell command of the user's.
package packages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Package is a package's name, which is the same for apt and dnf.
type Package string

// The packages.
const (
	Kubeadm    Package = "kubeadm"
	Kubelet    Package = "kubelet"
	Kubectl    Package = "kubectl"
	CRITools   Package = "cri-tools"
	Containerd Package = "containerd"
	Conntrack  Package = "conntrack"
	// cniPlugins comes with the kubelet.
	cniPlugins Package = "kubernetes-cni"
)

// Versioned reports whether the package has the Kubernetes release's version. Those are the ones that are held.
func (p Package) Versioned() bool { return p == Kubeadm || p == Kubelet || p == Kubectl }

func (p Package) fromKubernetes() bool { return p.Versioned() || p == CRITools || p == cniPlugins }

// Installer gets a node its packages.
type Installer struct {
	Host *host.Host
	// Command, if set, runs in place of apt and dnf. It is told $PACKAGE, $VERSION and $MINOR.
	Command string
	// Repository is the URL below which each minor release has its folder.
	// Empty means the one that the host's owner has configured, or else the Kubernetes project's.
	Repository string
	// KeepRepository lets an empty Repository also mean the one that this tool used last. It is for runs without cluster.yaml.
	KeepRepository bool
	// Proxy counts where neither the environment nor the package manager has one.
	Proxy  Proxy
	Output io.Writer
}

// unfinished lists the packages of an install that was cut short. Their programs may be in place, but not yet configured or held.
var unfinished = host.State[[]Package]{Name: "installing.json", Version: 1}

// Unfinished lists the packages of an install that was cut short, and that this installer can finish.
func (i Installer) Unfinished() ([]Package, error) {
	names, _, err := unfinished.Read(i.Host)
	if !i.HasCommand() && i.manager() == nil {
		return nil, err
	}
	return names, err
}

// HasCommand reports whether the user's command takes the place of apt and dnf.
func (i Installer) HasCommand() bool { return strings.TrimSpace(i.Command) != "" }

func (i Installer) installed(ctx context.Context, name Package) (*version.Version, error) {
	if name == Kubeadm {
		return i.Host.KubeadmVersion(ctx)
	}
	return i.Host.KubeletVersion(ctx)
}

// Has reports whether the kubeadm or the kubelet on PATH has a version.
func (i Installer) Has(ctx context.Context, name Package, wanted *version.Version) bool {
	installed, err := i.installed(ctx, name)
	return err == nil && installed.EqualTo(wanted)
}

// Obstacle says why a package could not be installed, and what to do about it. It is nil if nothing is in the way.
func (i Installer) Obstacle(ctx context.Context, name Package) error {
	const giveCommand = "set install.command in cluster.yaml, or --install-command, to a shell command that installs $PACKAGE at $VERSION"
	if i.HasCommand() {
		return nil
	}
	manager := i.manager()
	if manager == nil {
		return diag.WithFix(errors.New("this host has neither apt nor dnf"), "install it by hand, or "+giveCommand)
	}
	program := i.Host.LookPath(string(name))
	if program == "" || !name.Versioned() {
		return nil
	}
	present, err := manager.query(ctx)
	if err != nil {
		return err
	}
	// rpm records a package only after its files are in place.
	cutShort, err := i.Unfinished()
	if err != nil {
		return err
	}
	if _, packaged := present[name]; !packaged && !slices.Contains(cutShort, name) || !i.Host.SameFile(program, "/usr/bin/"+string(name)) {
		return diag.WithFix(fmt.Errorf("%s is not from the package %s, and would hide that package's program or be overwritten", program, name),
			"remove it, or "+giveCommand)
	}
	return nil
}

// Require refuses, before anything has changed, a kubeadm or a kubelet that could not be installed.
func (i Installer) Require(ctx context.Context, name Package, wanted *version.Version) error {
	if i.Has(ctx, name, wanted) {
		return nil
	}
	if err := i.Obstacle(ctx, name); err != nil {
		message := fmt.Sprintf("is needed, since %s v%s is not installed and %v", name, wanted, err)
		return diag.Problems{{Field: "--install-command", Message: message, Fix: diag.Fix(err)}}
	}
	return nil
}

// Install moves kubeadm or the kubelet to a release, unless it is there. A kubectl that is a package follows the kubelet.
func (i Installer) Install(ctx context.Context, name Package, wanted *version.Version) error {
	cutShort, err := i.Unfinished()
	if err != nil {
		return err
	}
	if i.Has(ctx, name, wanted) && (!slices.Contains(cutShort, name) || i.Obstacle(ctx, name) != nil) {
		return nil
	}
	if err := i.Require(ctx, name, wanted); err != nil {
		return err
	}
	names := []Package{name}
	if name == Kubelet && i.KubectlFollows(ctx) {
		names = append(names, Kubectl)
	}
	what := strings.Join(lists.Map(names, func(p Package) string { return string(p) }), " and ")
	return i.Host.Gate.Do(fmt.Sprintf("install %s v%s", what, wanted), func() error { return i.InstallAll(ctx, names, wanted) })
}

// KubectlFollows reports whether kubectl is installed as the Kubernetes project's package. A cloud vendor's has an epoch.
func (i Installer) KubectlFollows(ctx context.Context) bool {
	manager := i.manager()
	if i.HasCommand() || manager == nil {
		return false
	}
	present, err := manager.query(ctx)
	kubectl, packaged := present[Kubectl]
	return err == nil && packaged && !strings.Contains(kubectl.version, ":")
}

// InstallAll installs packages, and then asks kubeadm and the kubelet themselves for their versions. It is not for a dry run.
func (i Installer) InstallAll(ctx context.Context, names []Package, release *version.Version) error {
	earlier, _, err := unfinished.Read(i.Host)
	if err != nil {
		return err
	}
	if err := unfinished.Write(i.Host, lists.Union(slices.Clone(earlier), names...)); err != nil {
		return err
	}
	if i.HasCommand() {
		err = i.runCommand(ctx, names, release)
	} else {
		err = i.runManager(ctx, names, earlier, release)
	}
	// A command that has failed by itself is not run again for a program that somebody has since put in place.
	if err != nil && (ctx.Err() != nil || !i.HasCommand()) {
		return err
	}
	left := slices.DeleteFunc(earlier, func(name Package) bool { return slices.Contains(names, name) })
	if len(left) > 0 {
		return errors.Join(err, unfinished.Write(i.Host, left))
	}
	if unremoved := unfinished.Remove(i.Host); err == nil {
		return unremoved
	}
	return err
}

func (i Installer) runCommand(ctx context.Context, names []Package, release *version.Version) error {
	for _, name := range names {
		number := release.String()
		switch {
		case name == Kubeadm || name == Kubelet:
		case name == Containerd && i.Host.LookPath(string(name)) == "": // an earlier call may have brought it
			number = ""
		default:
			continue
		}
		env := append(i.Proxy.variables(), "PACKAGE="+string(name), "VERSION="+number, "MINOR="+minorOf(release))
		err := i.Host.Run(ctx, change.Command{Name: "sh", Args: []string{"-c", i.Command}, Env: env, Output: i.Output})
		if err == nil {
			err = i.verify(ctx, name, release, "the install command")
		}
		if err != nil && name == Containerd {
			return diag.WithFix(err, "on a host without a runtime, the command must also install containerd, for which $VERSION is empty")
		} else if err != nil {
			return err
		}
	}
	return nil
}

// verify does not believe an installer that has succeeded.
func (i Installer) verify(ctx context.Context, name Package, release *version.Version, installer string) error {
	if name == Containerd && i.Host.LookPath(string(name)) == "" {
		return fmt.Errorf("%s succeeded, but there is no containerd", installer)
	}
	if name != Kubeadm && name != Kubelet {
		return nil
	}
	installed, err := i.installed(ctx, name)
	if err != nil || installed.EqualTo(release) {
		return err
	}
	fix := "remove that program, which hides the package's"
	if i.HasCommand() {
		fix = "the command needs single quotes, so that its own shell fills in $PACKAGE and $VERSION"
	}
	return diag.WithFix(fmt.Errorf("%s succeeded, but the %s on PATH is v%s", installer, name, installed), fix)
}

func minorOf(release *version.Version) string {
	return fmt.Sprintf("%d.%d", release.Major(), release.Minor())
}
