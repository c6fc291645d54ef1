package templates

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	kubelet "k8s.io/kubelet/config/v1beta1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

// An empty list or map is a setting: `evictionHard: {}` turns the default thresholds off. But kubeadm leaves it out
// of config.yaml, and the kubelet merges a drop-in's empty map as no change. So the drop-in has to spell it out.

const (
	evictionField = "evictionHard"
	// enforcedField is the only list that the kubelet fills in when it is absent.
	enforcedField = "enforceNodeAllocatable"
)

// defaultThresholds lists the entries that a kubelet gives evictionHard if its config.yaml has none.
var defaultThresholds = []string{"imagefs.available", "imagefs.inodesFree", "memory.available", "nodefs.available", "nodefs.inodesFree"}

// nullsSince is the first minor release whose kubelet lets a drop-in's null remove what config.yaml has.
const nullsSince = 32

// fields is one level of a JSON object.
type fields map[string]json.RawMessage

// fieldsOf returns nil for what is no object.
func fieldsOf(data []byte) (f fields) {
	_ = json.Unmarshal(data, &f)
	return f
}

func (f fields) json() []byte {
	data, _ := json.Marshal(f) // each value is JSON already
	return data
}

// spellOutEmpty adds to a pool's drop-in what the empty values of the cluster's settings, and of its own, need.
func (b *builder) spellOutEmpty(pool int, cluster, dropIn fields) {
	if string(cluster[enforcedField]) == "[]" && dropIn[enforcedField] == nil {
		dropIn[enforcedField] = cluster[enforcedField]
	}
	own := fieldsOf(b.cluster.Pools[pool].Kubelet)
	types := input.Fields(reflect.TypeFor[kubelet.KubeletConfiguration]())
	for _, name := range slices.Sorted(maps.Keys(types)) {
		if types[name].Type.Kind() != reflect.Map {
			continue
		}
		entries := fields{}
		for _, key := range b.removedEntries(name, cluster, own) {
			switch {
			case b.cluster.Minor() >= nullsSince:
				entries[key] = []byte("null")
			case name == evictionField:
				entries[key] = []byte(`"0%"`) // which the kubelet takes as no threshold
			default:
				b.report(kustomize.ProblemAt(b.cluster, fmt.Sprintf("pools[%d].kubelet.%s", pool, name),
					"would have no effect: before 1.32 a pool's settings cannot take an entry of the cluster's away",
					"move "+name+" from the cluster's kubelet to the pools that need it"))
			}
		}
		if len(entries) > 0 {
			maps.Copy(entries, fieldsOf(dropIn[name]))
			dropIn[name] = entries.json()
		}
	}
}

// removedEntries lists the keys that config.yaml would leave in a map, and that a pool's nodes must not have.
func (b *builder) removedEntries(name string, cluster, pool fields) []string {
	var defaults, removed []string
	if name == evictionField {
		defaults = defaultThresholds
	}
	if string(pool[name]) == "{}" {
		return slices.AppendSeq(slices.Clone(defaults), maps.Keys(fieldsOf(cluster[name])))
	}
	for key, value := range fieldsOf(pool[name]) {
		if string(value) == "null" {
			removed = append(removed, key)
		}
	}
	// A map that cluster.yaml fills with nulls comes out empty too, and does not ask for that.
	asked := string(cluster[name]) == "{}" && len(fieldsOf(fieldsOf(b.cluster.Kubelet)[name])) == 0
	if asked && string(cluster["mergeDefaultEvictionSettings"]) != "true" {
		removed = append(removed, defaults...)
	}
	return removed
}
