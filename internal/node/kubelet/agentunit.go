package kubelet

import (
	"bytes"
	"context"
	_ "embed" // for the agent's unit
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

const (
	localUnits      = "/etc/systemd/system/"
	packagedUnits   = "/usr/lib/systemd/system/"
	packagedProgram = "/usr/bin/kubeadm-vsphere"
	localProgram    = "/usr/local/bin/kubeadm-vsphere"
)

//go:embed kubeadm-vsphere-agent.service
var agentUnit []byte

var plainPath = regexp.MustCompile(`^[\w@+./-]+$`)

// InstallAgent makes systemd run `kubelet agent` now and at every boot.
func InstallAgent(ctx context.Context, node *host.Host) error {
	return InstallUnit(ctx, node, wellknown.AgentUnit, agentUnit)
}

// InstallUnit enables and starts one of this program's units. It writes the file unless the package has.
func InstallUnit(ctx context.Context, node *host.Host, name string, unit []byte) error {
	current := node.Exists(packagedUnits + name)
	if !current {
		program, err := OwnProgram(node)
		if err != nil {
			return err
		}
		unit = bytes.Replace(unit, []byte(packagedProgram), []byte(program), 1)
		present, _ := node.ReadFile(localUnits + name)
		current = bytes.Equal(present, unit)
		if err := node.WriteFile(localUnits+name, unit, 0o644); err != nil {
			return err
		}
	}
	state, _ := node.Unit(ctx, name, "UnitFileState", "ActiveState") // a unit whose state is unknown is installed again
	if current && state["UnitFileState"] == "enabled" && state["ActiveState"] == "active" {
		return nil
	}
	if err := node.Systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	return node.Systemctl(ctx, "enable", "--now", name)
}

// OwnProgram returns this program's path for a unit.
// It prefers an installed copy, since the running one may be in a folder that is cleared.
func OwnProgram(node *host.Host) (string, error) {
	for _, installed := range []string{packagedProgram, localProgram} {
		if node.Exists(installed) {
			return installed, nil
		}
	}
	return runningProgram(node)
}

// ProgramWith is OwnProgram for a unit whose command an earlier release lacks. It passes over an installed copy of such a release.
func ProgramWith(ctx context.Context, node *host.Host, command ...string) (string, error) {
	for _, installed := range []string{packagedProgram, localProgram} {
		if !node.Exists(installed) {
			continue
		}
		if help, _ := node.Output(ctx, installed, append(command, "--help")...); strings.Contains(help, strings.Join(command, " ")) {
			return installed, nil
		}
	}
	return runningProgram(node)
}

func runningProgram(node *host.Host) (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	const fix = "install this program as " + localProgram
	if !plainPath.MatchString(program) {
		return "", diag.WithFix(fmt.Errorf("a systemd unit cannot name %q", program), fix)
	}
	// The unit outlasts the file, and root would run whatever somebody puts in its place.
	for name := program; name != "/"; name = path.Dir(name) {
		if info, err := node.Stat(name); err == nil && info.Mode().Perm()&0o002 != 0 {
			return "", diag.WithFix(fmt.Errorf("a systemd unit must not run %s, since any user can write to %s", program, name), fix)
		}
	}
	return program, nil
}
