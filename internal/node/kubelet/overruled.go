package kubelet

import (
	"path"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Overruled lists a drop-in's settings to which a flag or a later drop-in gives another value. The node's own drop-in
// holds deliberate exceptions, and does not count. A setting without a Source comes from a flag that only the running kubelet has.
func (c *Config) Overruled(dropIn Layer, running []Flag) (overruled []Setting) {
	started, seen := Settings{}, map[string]bool{}
	started.addDropIn(dropIn.Fields, Origin{Source: dropIn.Path})
	for _, flag := range running {
		_ = started.addFlag(flag, seen[flag.Name]) // the kubelet has accepted it
		seen[flag.Name] = true
	}
	position := func(file string) int {
		return slices.IndexFunc(c.DropIns, func(l Layer) bool { return l.Path == file })
	}
	overrules := func(setting Setting) bool {
		later := position(setting.Source) > position(dropIn.Path) && path.Base(setting.Source) != path.Base(host.LocalDropIn)
		return (setting.Flag != "" || later) && !setting.Value.Same(dropIn.Fields[setting.Name])
	}
	for _, name := range dropIn.Fields.Names() {
		if overrules(c.Settings[name]) {
			overruled = append(overruled, c.Settings[name])
		} else if overrules(started[name]) {
			overruled = append(overruled, started[name])
		}
	}
	return overruled
}
