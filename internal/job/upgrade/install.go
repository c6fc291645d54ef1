package upgrade

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Package is a program that the user's command installs.
type Package string

// The packages.
const (
	Kubeadm Package = "kubeadm"
	Kubelet Package = kubeletProgram
)

// Installer gets a node its packages through a shell command of the user's.
type Installer struct {
	Host *host.Host
	// Command is told $PACKAGE, $VERSION and $MINOR. It may be empty where nothing needs installing.
	Command string
	Output  io.Writer
}

func (i Installer) installed(ctx context.Context, name Package) (*version.Version, error) {
	if name == Kubeadm {
		return i.Host.KubeadmVersion(ctx)
	}
	return i.Host.KubeletVersion(ctx)
}

func (i Installer) has(ctx context.Context, name Package, wanted *version.Version) bool {
	installed, err := i.installed(ctx, name)
	return err == nil && installed.EqualTo(wanted)
}

// Require refuses, before anything has changed, a package that could not be installed.
func (i Installer) Require(ctx context.Context, name Package, wanted *version.Version) error {
	if strings.TrimSpace(i.Command) != "" || i.has(ctx, name, wanted) {
		return nil
	}
	recommended := wellknown.AptInstall
	if i.Host.Exists("/etc/yum.repos.d") && !i.Host.Exists("/etc/apt") {
		recommended = wellknown.DnfInstall
	}
	return diag.Problems{{
		Field:   "--install-command",
		Message: fmt.Sprintf("is needed, since %s v%s is not installed", name, wanted),
		Fix:     "give a shell command in single quotes, such as\n'" + recommended + "'",
	}}
}

// Install runs the command unless the package is there, and then asks the program itself for its version.
func (i Installer) Install(ctx context.Context, name Package, wanted *version.Version) error {
	if i.has(ctx, name, wanted) {
		return nil
	}
	if err := i.Require(ctx, name, wanted); err != nil {
		return err
	}
	env := append(proxyVariables(),
		"PACKAGE="+string(name), "VERSION="+wanted.String(), fmt.Sprintf("MINOR=%d.%d", wanted.Major(), wanted.Minor()))
	return i.Host.Gate.Do(fmt.Sprintf("install %s v%s", name, wanted), func() error {
		if err := i.Host.Run(ctx, change.Command{Name: "sh", Args: []string{"-c", i.Command}, Env: env, Output: i.Output}); err != nil {
			return err
		}
		installed, err := i.installed(ctx, name)
		if err == nil && !installed.EqualTo(wanted) {
			err = diag.WithFix(fmt.Errorf("--install-command succeeded, but the %s on PATH is v%s", name, installed),
				"the command needs single quotes, so that its own shell fills in $PACKAGE and $VERSION")
		}
		return err
	})
}

// proxyVariables are kept from every other program, but a package manager may need them.
func proxyVariables() (variables []string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasSuffix(strings.ToLower(name), "_proxy") {
			variables = append(variables, variable)
		}
	}
	return variables
}
