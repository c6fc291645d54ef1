package importer

import (
	"bytes"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

var (
	// configKey matches the key under which the provider's chart keeps its settings. No vsphere.conf has it.
	configKey = regexp.MustCompile(`(?m)^[ \t]*config:[ \t]*(#.*)?\r?$`)
	// ownSection matches the sections of a vsphere.conf, and the ways in which people misspell them.
	ownSection = regexp.MustCompile(`(?i)^(global|v(irtual)?[-_]?centers?|workspace|labels|nodes|disk|network|nsxt|route|loadbalancer.*)$`)
)

// isHelmValues also knows the values of other charts, which share a global or vCenter section with a vsphere.conf.
// They name no server where the provider would look, and have sections of their own.
func isHelmValues(name string, text []byte) bool {
	if configKey.Match(text) && !bytes.Contains(text, []byte("apiVersion")) {
		return true
	}
	if !cloudconfig.Recognises(text) {
		return false
	}
	values, err := input.OneDocument(name, text)
	if err != nil {
		return false
	}
	foreign := false
	for key, section := range input.Entries(values.Root) {
		if namesServer(key.Value, section) {
			return false
		}
		foreign = foreign || !ownSection.MatchString(key.Value) || hasKey(section, "host")
	}
	return foreign
}

func namesServer(name string, section *yaml.Node) bool {
	if name == "global" {
		return hasKey(section, "server")
	}
	for _, entry := range input.Entries(section) {
		if ownSection.MatchString(name) && hasKey(entry, "server") {
			return true
		}
	}
	return false
}

func hasKey(node *yaml.Node, key string) bool { return input.Document{Root: node}.Has(key) }
