package importer

import (
	"regexp"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// addPatch carries settings that cluster.yaml has no key for, as a strategic merge patch on the named documents.
func (m *Import) addPatch(apiVersion, kind string, settings fields, names ...string) {
	if len(settings) == 0 {
		return
	}
	header := fields{"apiVersion": encode(apiVersion), "kind": encode(kind), "metadata.name": encode(names[0])}
	m.cluster.Patches = lists.Union(m.cluster.Patches, bootstrap.Patch{
		Patch:  asYAML(header.nested()) + asYAML(settings.nested()),
		Target: &bootstrap.PatchTarget{Kind: kind, Name: strings.Join(lists.Map(names, regexp.QuoteMeta), "|")},
	})
}

func asYAML(data []byte) string {
	text, _ := toyaml.FromJSON(data) // it was encoded here
	return string(text)
}
