package cloudconfig

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// scanYAML lists the settings of the provider's YAML. The provider joins lists with commas too.
func scanYAML(name string, text []byte) ([]Setting, error) {
	document, err := input.OneDocument(name, text)
	if err != nil {
		return nil, err
	}
	if document.Root.Kind != yaml.MappingNode {
		return nil, diag.Problems{{File: name, Line: document.Root.Line, Message: "is neither INI nor a YAML mapping",
			Fix: "check that this is the file you meant"}}
	}
	var settings []Setting
	addAll := func(header Setting, mapping *yaml.Node) {
		settings = append(settings, header)
		for key, value := range input.Entries(mapping) {
			setting := header
			setting.Key, setting.Value, setting.Line = key.Value, flatten(value), key.Line
			setting.bare, setting.nested = value.ShortTag() == "!!null", hasKeys(value)
			settings = append(settings, setting)
		}
	}
	for section, body := range input.Entries(document.Root) {
		switch {
		case body.Kind != yaml.MappingNode && body.ShortTag() != "!!null":
			settings = append(settings, Setting{Key: section.Value, Value: flatten(body), Line: section.Line, yaml: true})
		case section.Value != "vcenter":
			addAll(Setting{Section: section.Value, Line: section.Line, yaml: true}, body)
		default:
			for label, entry := range input.Entries(body) {
				if entry.Kind != yaml.MappingNode {
					return nil, diag.Problems{{File: name, Line: label.Line,
						Message: "each entry under vcenter must be a label with keys below it",
						Fix:     "write it like vcenter: {site-1: {server: vc.example.com}}"}}
				}
				addAll(Setting{Section: section.Value, Subsection: label.Value, Line: label.Line, yaml: true}, entry)
			}
		}
	}
	return settings, nil
}

func hasKeys(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode || slices.ContainsFunc(node.Content, hasKeys)
}

func flatten(node *yaml.Node) bootstrap.Secret {
	if node.ShortTag() == "!!null" {
		return ""
	}
	if node.Kind != yaml.SequenceNode {
		return bootstrap.Secret(node.Value)
	}
	items := lists.Map(node.Content, func(item *yaml.Node) string { return cmp.Or(item.Alias, item).Value })
	return bootstrap.Secret(strings.Join(items, ","))
}
