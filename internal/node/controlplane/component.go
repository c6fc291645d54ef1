// Package controlplane reads and edits the two places that say how a control
// plane runs: kubeadm's ClusterConfiguration, and the static pods made from it.
package controlplane

import (
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Component is a static pod of the control plane.
type Component string

// The components.
const (
	APIServer         Component = "kube-apiserver"
	ControllerManager Component = "kube-controller-manager"
	Scheduler         Component = "kube-scheduler"
	Etcd              Component = "etcd"
)

// Components lists them all.
func Components() []Component { return []Component{APIServer, ControllerManager, Scheduler, Etcd} }

// Path is the component's manifest on a node.
func (c Component) Path() string { return host.ManifestsDir + "/" + string(c) + ".yaml" }

// Field is the path of the component's section in a ClusterConfiguration.
func (c Component) Field() []string {
	switch c {
	case APIServer:
		return []string{"apiServer"}
	case ControllerManager:
		return []string{"controllerManager"}
	case Scheduler:
		return []string{"scheduler"}
	}
	return []string{"etcd", "local"}
}

// Arg is a flag, named without its dashes.
type Arg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Args is a list of flags in order. A name may repeat.
type Args []Arg

// Has reports whether the flag is given.
func (a Args) Has(name string) bool {
	return slices.ContainsFunc(a, func(arg Arg) bool { return arg.Name == name })
}

// Value returns the flag's last value, or the empty string.
func (a Args) Value(name string) (value string) {
	for _, arg := range a {
		if arg.Name == name {
			value = arg.Value
		}
	}
	return value
}

// Without returns the other flags.
func (a Args) Without(name string) Args {
	return slices.DeleteFunc(slices.Clone(a), func(arg Arg) bool { return arg.Name == name })
}

// With returns the flags with one set to that value: in its place, or at the end.
func (a Args) With(name, value string) Args {
	at := slices.IndexFunc(a, func(arg Arg) bool { return arg.Name == name })
	if at < 0 {
		at = len(a)
	}
	return slices.Insert(a.Without(name), at, Arg{name, value})
}

// WithoutItem drops an item, such as a feature gate, from a flag that takes a list, and the flag with its last item.
func (a Args) WithoutItem(name, item string) Args {
	var kept Args
	for _, arg := range a {
		if arg.Name == name {
			arg.Value = DropItem(arg.Value, item)
			if arg.Value == "" {
				continue
			}
		}
		kept = append(kept, arg)
	}
	return kept
}

// DropItem removes KEY and KEY=VALUE from a comma-separated list.
func DropItem(list, key string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(list, ","), func(item string) bool {
		name, _, _ := strings.Cut(item, "=")
		return strings.TrimSpace(name) == key
	}), ",")
}

// ParseArgs reads the flags in a command line, as --name=value, --name value or --name.
func ParseArgs(words []string) Args {
	var args Args
	for i := 0; i < len(words); i++ {
		if !strings.HasPrefix(words[i], "-") {
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(words[i], "-"), "=")
		switch {
		case hasValue:
		case i+1 < len(words) && !strings.HasPrefix(words[i+1], "-"):
			i++
			value = words[i]
		default:
			value = "true"
		}
		args = append(args, Arg{name, value})
	}
	return args
}

// GatesFlag is the flag with which every component takes its feature gates.
const GatesFlag = "feature-gates"

// InTreeGates keep the in-tree provider alive on 1.29. Later releases refuse them.
var InTreeGates = []string{"DisableCloudProviders", "DisableKubeletCloudCredentialProviders"}
