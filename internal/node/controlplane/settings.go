package controlplane

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Settings holds a document's values by dotted path. An element of extraArgs, extraEnvs or extraVolumes goes by its name.
type Settings map[string]string

// Flatten returns the settings of a JSON document.
func Flatten(document json.RawMessage) Settings {
	all := Settings{}
	all.add("", document)
	return all
}

func (s Settings) add(path string, data json.RawMessage) {
	var object map[string]json.RawMessage
	var elements []map[string]json.RawMessage
	switch {
	case json.Unmarshal(data, &object) == nil:
		for key, value := range object {
			s.add(strings.TrimPrefix(path+"."+key, "."), value)
		}
	case strings.Contains(path, ".extra") && json.Unmarshal(data, &elements) == nil:
		for _, element := range elements {
			name, value := path+"."+kubelet.Value(element["name"]).Text(), element["value"]
			delete(element, "name")
			if value == nil {
				value, _ = json.Marshal(element)
			}
			s[name] = strings.TrimPrefix(s[name]+" "+kubelet.Value(value).String(), " ") // a flag may repeat
		}
	case string(data) != "[]":
		s[path] = kubelet.Value(data).Text()
	}
}

// ShownOrUnset words a setting's value for a finding, as [Shown] does.
func (s Settings) ShownOrUnset(name string) string { return cmp.Or(Shown(name, s[name]), "unset") }

// Unlike lists, in order, the paths at which two documents differ.
func (s Settings) Unlike(other Settings) []string {
	all := maps.Clone(s)
	maps.Copy(all, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(path string) bool { return s[path] == other[path] })
}
