package machines

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Rule is what the DRS rule of one compute cluster is to hold. With fewer than two VMs it is removed.
type Rule struct {
	Cluster vcenter.Object
	// Names and InstanceUUIDs are those of the control planes.
	Names, InstanceUUIDs []string
}

// decideRules keeps this cluster's own control planes apart. A rule would move somebody else's VM too, so it leaves those out.
func (w *Work) decideRules() {
	cluster := w.facts.Cluster
	own := lists.Filter(w.staying, func(vm *bootstrap.VM) bool { return cluster.Made(vm) && w.isControlPlane(vm) })
	for _, place := range computeClusters(w.facts.Site) {
		rule := Rule{Cluster: place.Cluster}
		var refs []string
		add := func(host, name, instanceUUID, ref string) {
			if path.Dir(host) == place.Cluster.Path {
				rule.Names, rule.InstanceUUIDs, refs = append(rule.Names, name), append(rule.InstanceUUIDs, instanceUUID), append(refs, ref)
			}
		}
		for _, vm := range own {
			add(vm.Host, vm.Name, vm.InstanceUUID, vm.Ref)
		}
		for _, vm := range lists.Filter(w.New, NewVM.IsControlPlane) {
			add(vm.Host.Path, vm.Name, vm.Mark.InstanceUUID, cmp.Or(vm.Cloned, &bootstrap.VM{}).Ref)
		}

		current := slices.Equal(lists.SortedSet(refs), lists.SortedSet(place.Rule))
		switch needed := len(refs) > 1; {
		case needed && place.DRS && countHosts(w.facts.Site, place.Cluster) < len(refs):
			// vCenter starts no VM against a rule, so one that cannot be kept would keep a control plane off.
			w.Findings = append(w.Findings, checks.AntiAffinityOff.Finding(place.Cluster.Path,
				"has fewer hosts than control planes"+withoutRule, "add hosts, there or to the pool's placement"))
			if place.Rule != nil && place.MayEditRules {
				w.Rules = append(w.Rules, Rule{Cluster: place.Cluster})
			}
		case needed && (!place.DRS || !place.MayEditRules && !current):
			w.Findings = append(w.Findings, noRule(place))
		case needed && !current, !needed && place.Rule != nil && place.MayEditRules:
			w.Rules = append(w.Rules, rule)
		}
	}
}

// computeClusters returns one place for each compute cluster, in the order of their paths.
func computeClusters(site *vcenter.Site) []vcenter.Place {
	byPath := map[string]vcenter.Place{}
	for _, place := range site.Places {
		if place.Problem == "" {
			byPath[place.Cluster.Path] = place
		}
	}
	return lists.Map(slices.Sorted(maps.Keys(byPath)), func(path string) vcenter.Place { return byPath[path] })
}

// countHosts counts those that the placements allow in a compute cluster, also if they are down for now.
func countHosts(site *vcenter.Site, computeCluster vcenter.Object) int {
	hosts := map[string]bool{}
	for _, place := range site.Places {
		if place.Cluster == computeCluster {
			for _, host := range place.Hosts {
				hosts[host.Path] = true
			}
		}
	}
	return len(hosts)
}

const withoutRule = ", so no rule keeps the control planes apart; this tool places each one itself when it makes it, and moves none later"

func noRule(place vcenter.Place) bootstrap.Finding {
	if !place.DRS {
		return checks.AntiAffinityOff.Finding(place.Cluster.Path, "has DRS off"+withoutRule, "")
	}
	return checks.AntiAffinityOff.Finding(place.Cluster.Path, "the account may not edit its DRS rules"+withoutRule,
		"grant Host.Inventory.EditCluster there; `kubeadm-vsphere check --print-roles` prints the commands")
}
