package lab

import (
	_ "embed"
	"os"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"
)

//go:embed cluster.yaml
var clusterTemplate string

// ClusterYAML returns a cluster.yaml for this lab. Each change is YAML that is merged into it:
// maps merge, a list replaces a list, and null removes a key.
func (l *Lab) ClusterYAML(t T, version string, changes ...string) string {
	t.Helper()
	return MergeYAML(t, l.expandTemplate(version), changes...)
}

func (l *Lab) expandTemplate(version string) string {
	values := map[string]string{
		"VERSION": "v" + strings.TrimPrefix(version, "v"), "ENDPOINT": Endpoint,
		"VCENTER": VCenterName, "THUMBPRINT": l.VCenter.Thumbprint(), "FOLDER": Folder,
		"NODE_SUBNET": NodeSubnet, "POD_SUBNET": PodSubnet, "PACKAGES": PackageRepository,
		"REGION_CATEGORY": regionCategory, "ZONE_CATEGORY": zoneCategory,
	}
	text := os.Expand(clusterTemplate, func(name string) string { return values[name] })
	if l.hasTemplates {
		return text[:strings.LastIndex(text, "pools:")] + Pools(1, 1, Template)
	}
	return text
}

// editableClusterYAML is ClusterYAML in a shape for sed and echo: each top-level key has one line, except pools, which ends the file.
func (l *Lab) editableClusterYAML(t T, version string) string {
	t.Helper()
	var document yamlv3.Node
	must(t, yamlv3.Unmarshal([]byte(l.expandTemplate(version)), &document))
	entries := document.Content[0].Content
	for entry := range slices.Chunk(entries, 2) {
		key, value := entry[0], entry[1]
		dropComments(key)
		dropComments(value)
		if key.Value != "pools" && value.Kind != yamlv3.ScalarNode {
			value.Style = yamlv3.FlowStyle
		}
	}
	var text strings.Builder
	encoder := yamlv3.NewEncoder(&text)
	encoder.SetIndent(2)
	must(t, encoder.Encode(&document))
	must(t, encoder.Close())
	return text.String()
}

func dropComments(node *yamlv3.Node) {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	for _, child := range node.Content {
		dropComments(child)
	}
}

// MergeYAML applies changes to a document as ClusterYAML does.
func MergeYAML(t T, document string, changes ...string) string {
	t.Helper()
	merged, err := yaml.YAMLToJSON([]byte(document))
	must(t, err)
	for _, change := range changes {
		patch, err := yaml.YAMLToJSON([]byte(change))
		must(t, err)
		merged, err = jsonpatch.MergePatch(merged, patch)
		must(t, err)
	}
	merged, err = yaml.JSONToYAML(merged)
	must(t, err)
	return string(merged)
}
