package kubelet

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// Before 1.32 the kubelet merged the drop-ins with each other, and laid the result over its internal
// settings. So a null undoes only an earlier drop-in, a zero stays a zero, and resolvConf has another name.
const (
	lastLegacyMerge = 31
	renamedField    = "resolvConf"
)

// AlphaVariable is what a 1.29 kubelet needs in its environment before it takes --config-dir.
const AlphaVariable = "KUBELET_CONFIG_DROPIN_DIR_ALPHA"

// UsesLegacyMerge reports whether the kubelet is older than 1.32, so that no drop-in can take away what the configuration file sets.
func (c *Config) UsesLegacyMerge() bool { return c.Minor() != 0 && c.Minor() <= lastLegacyMerge }

// IgnoresInDropIns reports whether the kubelet passes over a field in a drop-in.
func (c *Config) IgnoresInDropIns(name string) bool {
	return c.UsesLegacyMerge() && name == renamedField
}

func (c *Config) addLegacyDropIns() {
	if laterDefault := "evictionHard.imagefs.inodesFree"; c.Minor() == release.Oldest && c.Settings[laterDefault].Source == DefaultSource {
		delete(c.Settings, laterDefault)
	}
	base := maps.Clone(c.Settings)
	for i, dropIn := range c.DropIns {
		from := Origin{Source: dropIn.Path, strength: 2 + i}
		for name, value := range dropIn.Fields {
			switch {
			case name == renamedField:
				c.faults = append(c.faults, checks.KubeletFileUnread.Finding(name,
					fmt.Sprintf("in %s is passed over by a kubelet before 1.32", dropIn.Path), "set it in "+c.File.Path+", or with --resolv-conf"))
			case value == Null:
				maps.DeleteFunc(c.Settings, func(other string, _ Setting) bool { return Within(other, name) })
				for other, setting := range base {
					if Within(other, name) {
						c.Settings[other] = setting
					}
				}
			case value != "{}":
				c.Settings.set(name, from.with(value))
			}
		}
	}
	if _, allowed := c.CommandLine.service.Variable(AlphaVariable); c.Minor() == release.Oldest && c.DropInDir != "" && !allowed {
		c.cannotStart("--config-dir", "is given to a 1.29 kubelet without "+AlphaVariable, "set "+AlphaVariable+"=1 in the kubelet's unit")
	}
}

// dependsOnRelease reports the values that an older kubelet would not have, if the release is not known.
func (c *Config) dependsOnRelease() bootstrap.Findings {
	if c.Minor() != 0 {
		return nil
	}
	older, err := c.CommandLine.ForRelease(lastLegacyMerge).Config()
	if err != nil {
		return nil
	}
	names := older.Settings.Fields().NamesWith(c.Settings.Fields())
	unlike := slices.DeleteFunc(names, func(name string) bool { return older.Get(name).Same(c.Get(name)) })
	if len(unlike) == 0 {
		return nil
	}
	return bootstrap.Findings{checks.NotChecked.Finding("kubelet version",
		"is not known; one before 1.32 merges drop-ins differently, and has another value for "+term.List(unlike), "run this on the node")}
}
