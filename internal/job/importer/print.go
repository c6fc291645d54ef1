package importer

import (
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// YAML returns cluster.yaml, with a comment above each value that is still needed.
func (r Result) YAML() ([]byte, error) {
	data, err := json.Marshal(r.Cluster)
	if err != nil {
		return nil, err
	}
	root, err := toyaml.Tree(data)
	if err != nil {
		return nil, err
	}
	keys := map[string]*yaml.Node{"": root.Content[0]}
	listKeys(root, "", keys)
	for _, finding := range r.Findings {
		if finding.Check == checks.ValueNeeded.ID {
			mark(keys, finding)
		}
	}
	return toyaml.Display(root)
}

func listKeys(node *yaml.Node, field string, keys map[string]*yaml.Node) {
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode {
			listKeys(child, fmt.Sprintf("%s[%d]", field, i), keys)
		} else if i%2 == 0 {
			inner := strings.TrimPrefix(field+"."+child.Value, ".")
			keys[inner] = child
			listKeys(node.Content[i+1], inner, keys)
		}
	}
}

// mark puts a comment above the key that is needed. One that the file lacks is named above its nearest ancestor.
func mark(keys map[string]*yaml.Node, need bootstrap.Finding) {
	field, message := need.Subject, need.Message
	for keys[field] == nil {
		field, message = field[:max(0, strings.LastIndexAny(field, ".["))], need.Subject+" "+need.Message
	}
	key := keys[field]
	lines := lists.Map(strings.Split("NEEDED: "+message+"; "+need.Fix, "\n"), term.Line)
	key.HeadComment = strings.TrimPrefix(key.HeadComment+"\n"+strings.Join(lines, "\n  "), "\n")
}
