package bootstrap

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
)

func (v *validator) validatePools() {
	v.require("pools", len(v.Pools) > 0, `pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}]`)
	for i := range v.Pools {
		pool, field := &v.Pools[i], fmt.Sprintf("pools[%d]", i)
		if v.require(field+".name", pool.Name != "", "name: workers") {
			v.rejectIfInvalid(field+".name", pool.Name, validation.IsDNS1123Label(pool.Name))
		}
		if pool.Name != "" && v.Pool(pool.Name) != pool {
			v.reject(field+".name", fmt.Sprintf("%q is the name of an earlier pool", pool.Name), "give each pool its own name")
		}
		pool.Role = cmp.Or(oneOf(v, field+".role", pool.Role, RoleControlPlane, RoleWorker), RoleWorker)
		v.require(field+".vms", len(pool.VMs) > 0, `vms: ["w-*"]`)
		for j, glob := range pool.VMs {
			if _, err := path.Match(glob, ""); err != nil || glob == "" {
				v.reject(fmt.Sprintf("%s.vms[%d]", field, j), fmt.Sprintf("%q is no valid glob", glob),
					`use * ? and [a-z]; write \[ for a bracket in a name`)
			}
		}
		v.validateLabels(field+".labels", pool.Labels)
		v.validateTaints(field+".taints", pool.Taints)
	}
}

func (v *validator) validateLabels(field string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		v.rejectIfInvalid(field+"."+key, key, content.IsLabelKey(key))
		v.rejectIfInvalid(field+"."+key, labels[key], content.IsLabelValue(labels[key]))
		switch {
		case key == corev1.LabelHostname:
			v.reject(field+"."+key, "would give every node of the pool the same host name label", "remove it")
		case strings.HasPrefix(key, ownDomain):
			v.reject(field+"."+key, "is in the domain of the labels that kubeadm-vsphere sets itself", "use a domain of your own")
		case v.Zones != nil && (key == corev1.LabelTopologyZone || key == corev1.LabelTopologyRegion):
			v.reject(field+"."+key, "is set by the cloud provider, from the tags that zones names", "remove the label, or remove zones")
		}
	}
}

func (v *validator) validateTaints(field string, taints []Taint) {
	for i := range taints {
		taint, field := &taints[i], fmt.Sprintf("%s[%d]", field, i)
		if v.require(field+".key", taint.Key != "", "key: dedicated") {
			v.rejectIfInvalid(field+".key", taint.Key, content.IsLabelKey(taint.Key))
		}
		v.rejectIfInvalid(field+".value", taint.Value, content.IsLabelValue(taint.Value))
		v.require(field+".effect", taint.Effect != "", "effect: NoSchedule")
		taint.Effect = oneOf(v, field+".effect", taint.Effect,
			corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		if slices.ContainsFunc(taints[:i], func(other Taint) bool { return other.Key == taint.Key && other.Effect == taint.Effect }) {
			v.reject(field, "repeats the key and effect of an earlier taint, which the API server refuses", "keep one of the two")
		}
	}
}

func (v *validator) validateOverrides() {
	v.NodeNames = oneOf(v, "nodeNames", v.NodeNames, NamesFromHostname, NamesFromVM)
	seen := map[string]bool{}
	for i := range v.Nodes {
		entry, field := &v.Nodes[i], fmt.Sprintf("nodes[%d]", i)
		if v.require(field+".vm", entry.VM != "", "vm: w-3") && seen[entry.VM] {
			v.reject(field+".vm", fmt.Sprintf("%q has an earlier entry", entry.VM), "merge the two")
		}
		seen[entry.VM] = true
		entry.Name = strings.ToLower(entry.Name)
		if entry.Name != "" {
			if reason := invalidNameReason(entry.Name); reason != "" {
				v.reject(field+".name", fmt.Sprintf("%q cannot be a Node's name: %s", entry.Name, reason), "choose another name")
			}
		}
		v.validatePins(field+".ips", entry.IPs)
	}
}
