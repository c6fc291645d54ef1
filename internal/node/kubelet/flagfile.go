package kubelet

import (
	"bytes"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/systemd"
)

// FlagsIn lists the flags in an environment file, a unit or a drop-in that is seen
// without the node's other files, and the variables whose assignment systemd passes over.
func FlagsIn(source string, content []byte) (flags []Flag, ignored []string) {
	var variables []systemd.Variable
	var command []systemd.Argument
	if bytes.Contains(content, []byte("[Service]")) {
		variables, command = systemd.ParseFragment(source, content)
	} else {
		variables = systemd.ParseEnvironmentFile(source, content)
	}
	flags, _ = parseFlags(command)
	for i, variable := range variables {
		switch {
		case !variable.Valid():
			ignored = append(ignored, variable.Name)
		case !slices.ContainsFunc(variables[i+1:], func(later systemd.Variable) bool { return later.Name == variable.Name }):
			own, _ := parseFlags(variable.Arguments())
			flags = append(flags, own...)
		}
	}
	return flags, ignored
}

// KubeadmFlag returns a flag's value in the file that kubeadm writes for the kubelet, whatever the unit makes of that file.
func KubeadmFlag(node *host.Host, name string) string {
	content, _ := node.ReadText(host.KubeletFlagsEnv)
	flags, _ := FlagsIn(host.KubeletFlagsEnv, content)
	flag, _ := lastFlag(flags, name)
	return flag.Value
}
