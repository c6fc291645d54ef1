package kubelet

import (
	"bytes"
	"reflect"
	"slices"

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

// Fields returns what a flag that has a field sets.
func (f Flag) Fields() (Fields, error) { return flagValues(f) }

// AddsUp reports whether a second occurrence of the flag adds entries to those of the first.
func (f Flag) AddsUp() bool {
	field, known := schema()[flagFields[f.Name]]
	return f.Name == "node-labels" || known && field.kind.Kind() == reflect.Map
}
