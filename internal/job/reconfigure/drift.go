package reconfigure

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/threeway"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// toRemove says how to be rid of a setting that is not ours.
const toRemove = "to remove it, add it to cluster.yaml, run `kubeadm-vsphere up`, take it out, and run that again; "

// foreign is the finding for somebody else's setting, which stays.
func foreign(path []string, value *kyaml.Node, place, keep string) bootstrap.Finding {
	return checks.Drift.Finding(nameOf(path),
		fmt.Sprintf("is %s in %s, and not by cluster.yaml; `up` removes only what it has set", cmp.Or(valueOf(path, value), "set"), place),
		toRemove+keep)
}

// overwritten is the finding for somebody else's value of a setting that cluster.yaml has.
func overwritten(d threeway.Difference, place, keep string) bootstrap.Finding {
	return checks.Drift.Finding(nameOf(d.Path),
		fmt.Sprintf("was edited to %s in %s; `up` overwrites that with cluster.yaml's value",
			cmp.Or(valueOf(d.Path, d.From), "another value"), place), keep)
}

// driftOf reports the edits of others in one of kubeadm's ConfigMaps, whose settings are under that key of cluster.yaml.
func driftOf(update controlplane.Update, place, key string) (findings bootstrap.Findings) {
	for _, d := range update.Foreign() {
		findings = append(findings, foreign(d.Path, d.To, place, keepSetting(key, d.Path, d.To)))
	}
	for _, d := range lists.Filter(update.Changes(), update.Overwrites) {
		findings = append(findings, overwritten(d, place, keepSetting(key, d.Path, d.From)))
	}
	return findings
}

// keepSetting returns the lines of cluster.yaml that hold a value of kubeadm's or kube-proxy's configuration.
func keepSetting(key string, path []string, value *kyaml.Node) string {
	keys := append([]string{key}, path...)
	switch list, _ := listAndKey(path); list {
	case "extraArgs", "extraEnvs":
		return controlplane.Keep(lists.Map(namedValues(path, value), func(arg controlplane.Arg) controlplane.Arg {
			return controlplane.Arg{Name: arg.Name, Value: redact.Value(arg.Name, arg.Value)}
		}), keys[:len(keys)-1]...)
	case "extraVolumes", "certSANs":
		keys = keys[:len(keys)-1]
	}
	if slices.Equal(path, []string{"imageRepository"}) {
		keys = path
	}
	return controlplane.Keep(jsonOf(value), keys...)
}

func jsonOf(value *kyaml.Node) json.RawMessage {
	// Only a mapping or a list can be asked for its JSON.
	list, _ := kyaml.NewRNode(&kyaml.Node{Kind: kyaml.SequenceNode, Content: []*kyaml.Node{value}}).MarshalJSON()
	var elements [1]json.RawMessage
	_ = json.Unmarshal(list, &elements) // the value was parsed from JSON
	return elements[0]
}
