package nodefiles

import (
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Pin gives a kubelet the flags that tie it to its VM, its address and, if asked for, the drop-ins.
// A drop-in folder of the user's stays in use.
func Pin(line *kubelet.CommandLine, node bootstrap.Node, dropIns bool) (_ *kubelet.CommandLine, err error) {
	wanted := controlplane.Args{
		{Name: "cloud-provider", Value: "external"},
		{Name: "provider-id", Value: node.ProviderID},
		{Name: "node-ip", Value: node.NodeIP()},
	}
	if dropIns {
		wanted = wanted.With("config-dir", line.Value("config-dir", host.DropInDir))
	}
	for _, flag := range wanted {
		if line.Value(flag.Name, "") == flag.Value {
			continue
		}
		if line, err = line.With(flag.Name, flag.Value); err != nil {
			return nil, err
		}
	}
	return line, nil
}

// WithoutGate takes one feature gate off a kubelet's command line. Repeated flags add up, so they become one.
func WithoutGate(line *kubelet.CommandLine, gate string) (*kubelet.CommandLine, error) {
	var lists []string
	for _, flag := range line.Flags {
		if flag.Name == controlplane.GatesFlag {
			lists = append(lists, flag.Value)
		}
	}
	all := strings.Join(lists, ",")
	switch rest := controlplane.DropItem(all, gate); rest {
	case all:
		return line, nil
	case "":
		return line.Without(controlplane.GatesFlag)
	default:
		return line.With(controlplane.GatesFlag, strings.ReplaceAll(rest, " ", ""))
	}
}
