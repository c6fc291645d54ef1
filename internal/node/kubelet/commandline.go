// Package kubelet knows what a node's kubelet is told, by which file, and what the running one made of it.
package kubelet

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/systemd"
)

// Unit is the kubelet's systemd unit.
const Unit = "kubelet.service"

// ErrNoUnit means that the node has neither the kubelet's unit nor kubeadm's files for it.
var ErrNoUnit = systemd.ErrNoUnit

// Flag is one occurrence of a flag on the kubelet's command line.
type Flag struct {
	// Name has no leading dashes, and a dash for each underscore, as the kubelet reads it.
	Name  string
	Value string
	// Source is the file in which it is written.
	Source string

	arguments []systemd.Argument
}

func (f Flag) String() string { return "--" + f.Name + "=" + f.Value }

// CommandLine is what systemd would start the kubelet with. Its edits make a copy, and change no file until Write.
type CommandLine struct {
	// Program is the kubelet's path.
	Program string
	// Flags lists every occurrence, in order.
	Flags []Flag
	// Stray lists words that are neither a flag nor a flag's value. The kubelet does not start with one.
	Stray []systemd.Argument
	// Assumed says that the node's copy has no unit, so the one of kubeadm's packages was taken.
	Assumed bool

	service *systemd.Service
	files   view
}

// The files for a user's flags, on Debian and on RPM systems.
const (
	debianEnvironment = "/etc/default/kubelet"
	rpmEnvironment    = "/etc/sysconfig/kubelet"
)

// assumedUnit has the effect of the unit and drop-in that kubeadm's packages install.
var assumedUnit = File{Path: "/usr/lib/systemd/system/" + Unit, Content: []byte(`[Service]
EnvironmentFile=-` + host.KubeletFlagsEnv + `
EnvironmentFile=-` + debianEnvironment + `
EnvironmentFile=-` + rpmEnvironment + `
ExecStart=/usr/bin/kubelet --kubeconfig=` + host.KubeletKubeconfig + ` --config=` + host.KubeletConfig +
	` $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`)}

// LoadCommandLine works out the kubelet's command line as systemd does.
func LoadCommandLine(node *host.Host) (*CommandLine, error) {
	line, err := loadCommandLine(view{node: node})
	if err != nil && !node.Live() && !errors.Is(err, ErrNoUnit) {
		return nil, diag.Problems{{File: node.Root, Message: err.Error(), Fix: diag.Fix(err)}} // a copy is the user's input
	}
	if node.Live() && errors.Is(err, ErrNoUnit) {
		return nil, diag.WithFix(err, "run this on a node that has the kubelet's package")
	}
	return line, err
}

func loadCommandLine(files view) (*CommandLine, error) {
	line := &CommandLine{files: files}
	service, err := systemd.Load(files, Unit)
	node := files.node
	if errors.Is(err, ErrNoUnit) && !node.Live() && (node.Exists(host.KubeletFlagsEnv) || node.Exists(host.KubeletConfig)) {
		line.Assumed = true
		service, err = systemd.Load(files.with(assumedUnit), Unit)
	}
	if err != nil {
		return nil, err
	}
	// A wrapper such as env or kube-log-runner may come first.
	program := slices.IndexFunc(service.Command, func(a systemd.Argument) bool {
		return !strings.ContainsAny(a.Text, " =") && strings.HasPrefix(path.Base(a.Text), "kubelet")
	})
	if program < 0 {
		start := service.Command[0]
		return nil, diag.WithFix(fmt.Errorf("cannot tell the kubelet's flags: ExecStart in %s runs %s", start.Source, start.Text),
			"let it run the kubelet itself")
	}
	line.service, line.Program = service, service.Command[program].Text
	line.Flags, line.Stray = parseFlags(service.Command[program+1:])
	return line, nil
}

// parseFlags reads arguments as the kubelet does: a flag without = takes the next word, unless it is a switch.
func parseFlags(arguments []systemd.Argument) (flags []Flag, stray []systemd.Argument) {
	for i := 0; i < len(arguments); i++ {
		argument := arguments[i]
		text, isFlag := strings.CutPrefix(argument.Text, "--")
		if level, short := strings.CutPrefix(argument.Text, "-v"); short {
			text, isFlag = strings.TrimSuffix("v="+strings.TrimPrefix(level, "="), "="), true
		}
		name, value, hasValue := strings.Cut(text, "=")
		if !isFlag || name == "" {
			if argument.Text != "--" {
				stray = append(stray, argument)
			}
			continue
		}
		flag := Flag{
			Name:      strings.ReplaceAll(name, "_", "-"),
			Value:     value,
			Source:    argument.Source,
			arguments: []systemd.Argument{argument},
		}
		switch {
		case hasValue:
		case isSwitch(flag.Name) || i+1 == len(arguments) || strings.HasPrefix(arguments[i+1].Text, "--"):
			flag.Value = "true"
		default:
			i++
			flag.Value, flag.arguments = arguments[i].Text, append(flag.arguments, arguments[i])
		}
		flags = append(flags, flag)
	}
	return flags, stray
}

// Get returns the last occurrence of a flag, which is the one that counts.
func (c *CommandLine) Get(name string) (Flag, bool) { return lastFlag(c.Flags, name) }

func lastFlag(flags []Flag, name string) (Flag, bool) {
	for _, flag := range slices.Backward(flags) {
		if flag.Name == name {
			return flag, true
		}
	}
	return Flag{}, false
}

// Values lists the value of each occurrence of a flag.
func Values(flags []Flag, name string) (values []string) {
	for _, flag := range flags {
		if flag.Name == name {
			values = append(values, flag.Value)
		}
	}
	return values
}

// Value returns a flag's value, or the fallback where it is not given or empty.
func (c *CommandLine) Value(name, fallback string) string {
	if flag, _ := c.Get(name); flag.Value != "" {
		return flag.Value
	}
	return fallback
}

// Sources lists the node's files that make up the command line: the unit, its drop-ins and the environment files.
func (c *CommandLine) Sources() []string {
	all := slices.Concat(c.service.UnitFiles, c.service.EnvironmentFiles)
	return slices.DeleteFunc(all, func(file string) bool {
		info, err := c.files.node.Stat(file)
		return err != nil || !info.Mode().IsRegular()
	})
}
