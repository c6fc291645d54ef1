package kubelet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/systemd"
)

// Confirmable reports whether /configz can tell that a field has the value that the files give it.
func (c *Config) Confirmable(name string) bool {
	switch name {
	case "cgroupDriver": // the container runtime has the last word, and /configz may not show it
		return false
	case "kubeReserved.cpu", "systemReserved.cpu": // reservedSystemCPUs overwrites them
		return c.Get("reservedSystemCPUs").isZero()
	}
	return !leftToKubelet(name, c.Get(name))
}

// Unlike lists the fields in which a running kubelet differs from the files.
func (c *Config) Unlike(running Fields) []string {
	names := c.Settings.Fields().NamesWith(running)
	return slices.DeleteFunc(names, func(name string) bool { return !c.Confirmable(name) || c.Get(name).Same(running[name]) })
}

// Running is what the kubelet's process was started with.
type Running struct {
	// Fields is nil if /configz could not be read, and Unread then says why.
	Fields Fields
	Unread error
	// Flags is nil if the process's arguments could not be read.
	Flags []Flag
}

// Observe looks at the running kubelet.
func (s Service) Observe(ctx context.Context, config *Config) Running {
	process, err := s.process(ctx)
	if err != nil {
		return Running{Unread: err}
	} else if process == "" {
		return Running{Unread: fmt.Errorf("%s is not running", Unit)}
	}
	var running Running
	running.Fields, running.Unread = s.Configz(ctx, config)
	running.Flags = s.flagsOf(process)
	return running
}

// RunningFlags returns the flags that the kubelet was started with, or nil if they cannot be read.
func (s Service) RunningFlags(ctx context.Context) []Flag {
	process, err := s.process(ctx)
	if err != nil || process == "" {
		return nil
	}
	return s.flagsOf(process)
}

func (s Service) flagsOf(process string) []Flag {
	line, err := s.Host.ReadFile("/proc/" + process + "/cmdline")
	if err != nil {
		return nil
	}
	var arguments []systemd.Argument
	for word := range strings.SplitSeq(string(line), "\x00") {
		arguments = append(arguments, systemd.Argument{Text: word})
	}
	flags, _ := parseFlags(arguments)
	return flags
}

// PendingRestart reports what would change if the kubelet started again.
func (c *Config) PendingRestart(running Running) bootstrap.Findings {
	var pending []string
	if running.Fields != nil {
		for _, name := range c.Unlike(running.Fields) {
			pending = append(pending, fmt.Sprintf("%s (%s, not %s)", name, Shown(name, running.Fields[name]), Shown(name, c.Get(name))))
		}
	}
	if started, written := flagTexts(running.Flags), flagTexts(c.CommandLine.Flags); running.Flags != nil {
		for _, flag := range slices.Concat(running.Flags, c.CommandLine.Flags) {
			covered := running.Fields != nil && flagFields[flag.Name] != "" || slices.Contains(pending, "--"+flag.Name)
			// Of the specifiers, such as %H, only the running systemd knows the meaning.
			unknowable := strings.Contains(c.CommandLine.Value(flag.Name, ""), "%") && flagFields[flag.Name] == ""
			if !covered && !unknowable && slices.Contains(started, flag.String()) != slices.Contains(written, flag.String()) {
				pending = append(pending, "--"+flag.Name)
			}
		}
	}
	if len(pending) == 0 {
		return nil
	}
	return bootstrap.Findings{checks.KubeletRestartPending.Finding(Unit, "runs with other settings than its files give: "+term.List(pending),
		"run `systemctl daemon-reload && systemctl restart kubelet`, or undo the edits")}
}
