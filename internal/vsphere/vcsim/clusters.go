package vcsim

import (
	"path"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Rule is a DRS rule that keeps VMs apart. The simulator moves no VM for it, and starts none for which it leaves no host.
type Rule struct {
	Key  int32
	Name string
	// VMs holds paths.
	VMs                []string
	Enabled, Mandatory bool
}

// Rules returns those of the compute cluster at a path.
func (s *Server) Rules(cluster string) []Rule {
	s.mu.RLock()
	defer s.mu.RUnlock()
	object, exists := s.inventory.objects[cluster].(*simulator.ClusterComputeResource)
	if !exists {
		return nil
	}
	var rules []Rule
	for _, stored := range settingsOf(object).Rule {
		info := stored.(*types.ClusterAntiAffinityRuleSpec)
		rule := Rule{Key: info.Key, Name: info.Name, Enabled: isTrue(info.Enabled), Mandatory: isTrue(info.Mandatory)}
		for _, vm := range info.Vm {
			rule.VMs = append(rule.VMs, s.inventory.machine(vm).spec.Path)
		}
		rules = append(rules, rule)
	}
	return rules
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

func settingsOf(cluster *simulator.ClusterComputeResource) *types.ClusterConfigInfoEx {
	return cluster.ConfigurationEx.(*types.ClusterConfigInfoEx)
}

// configure replaces a cluster's settings, in both of the properties that show them.
func configure(cluster *simulator.ClusterComputeResource, drs bool, rules []types.BaseClusterRuleInfo) {
	config := types.ClusterDrsConfigInfo{Enabled: &drs, DefaultVmBehavior: types.DrsBehaviorFullyAutomated}
	cluster.ConfigurationEx = &types.ClusterConfigInfoEx{DrsConfig: config, Rule: rules}
	cluster.Configuration = types.ClusterConfigInfo{DrsConfig: config, Rule: rules}
}

func hasDRS(cluster *simulator.ClusterComputeResource) bool {
	return *settingsOf(cluster).DrsConfig.Enabled
}

func (inv *inventory) cluster(at string) (*simulator.ClusterComputeResource, error) {
	return ensure(inv, at, &simulator.ClusterComputeResource{}, func(cluster *simulator.ClusterComputeResource) {
		pool := &simulator.ResourcePool{ResourcePool: mo.ResourcePool{Owner: cluster.Self}}
		cluster.ResourcePool = &pool.Self
		inv.add(at+"/Resources", pool, cluster, nil)
		configure(cluster, false, nil)
	})
}

func (inv *inventory) clusterOf(host string) *simulator.ClusterComputeResource {
	return inv.objects[path.Dir(host)].(*simulator.ClusterComputeResource)
}

func (inv *inventory) addCluster(spec Cluster) error {
	if _, err := inv.datacenterOf(spec.Path, "host"); err != nil {
		return err
	}
	cluster, err := inv.cluster(spec.Path)
	if err != nil {
		return err
	}
	configure(cluster, spec.DRS, nil)
	for _, names := range spec.ResourcePools {
		at := spec.Path + "/Resources"
		for name := range strings.SplitSeq(names, "/") {
			parent := inv.objects[at].(*simulator.ResourcePool)
			at += "/" + name
			if inv.objects[at] == nil {
				pool := &simulator.ResourcePool{ResourcePool: mo.ResourcePool{Owner: cluster.Self}}
				inv.add(at, pool, parent, &parent.ResourcePool.ResourcePool)
			}
		}
	}
	return nil
}

// reconfigureCluster changes a cluster's rules, all or none.
func (c call) reconfigureCluster(r *types.ReconfigureComputeResource_Task) fault {
	cluster, refusal := find[*simulator.ClusterComputeResource](c.inventory, r.This)
	if refusal != nil {
		return refusal
	}
	if refusal := c.needs(c.paths[cluster.Self], "Host.Inventory.EditCluster"); refusal != nil {
		return refusal
	}
	spec, ok := r.Spec.(*types.ClusterConfigSpecEx)
	if !ok {
		return &types.InvalidArgument{InvalidProperty: "spec"}
	}
	drs, rules := hasDRS(cluster), slices.Clone(settingsOf(cluster).Rule)
	if !r.Modify { // what the spec leaves out returns to its default
		drs, rules = false, nil
	}
	if spec.DrsConfig != nil && spec.DrsConfig.Enabled != nil {
		drs = *spec.DrsConfig.Enabled
	}
	for _, change := range spec.RulesSpec {
		if rules, ok = c.changeRule(cluster, rules, change); !ok {
			return &types.InvalidArgument{InvalidProperty: "spec.rulesSpec"}
		}
	}
	configure(cluster, drs, rules)
	return nil
}

func (inv *inventory) changeRule(
	cluster *simulator.ClusterComputeResource, rules []types.BaseClusterRuleInfo, change types.ClusterRuleSpec,
) (changed []types.BaseClusterRuleInfo, valid bool) {
	withKey := func(key int32) int {
		return slices.IndexFunc(rules, func(rule types.BaseClusterRuleInfo) bool { return rule.GetClusterRuleInfo().Key == key })
	}
	if change.Operation == types.ArrayUpdateOperationRemove {
		key, _ := change.RemoveKey.(int32)
		i := withKey(key)
		if i < 0 {
			return nil, false
		}
		return slices.Delete(rules, i, i+1), true
	}

	given, ok := change.Info.(*types.ClusterAntiAffinityRuleSpec)
	if !ok || len(given.Vm) < 2 || !inv.areDistinctVMsOf(cluster, given.Vm) {
		return nil, false
	}
	rule := *given
	if change.Operation == types.ArrayUpdateOperationAdd {
		rule.Key, rule.RuleUuid = inv.nextSerial(), uuid.NewString()
		taken := slices.ContainsFunc(rules, func(other types.BaseClusterRuleInfo) bool { return other.GetClusterRuleInfo().Name == rule.Name })
		return append(rules, &rule), !taken
	}
	i := withKey(rule.Key)
	if i < 0 {
		return nil, false
	}
	rule.RuleUuid = rules[i].GetClusterRuleInfo().RuleUuid
	rules[i] = &rule
	return rules, true
}

func (inv *inventory) areDistinctVMsOf(cluster *simulator.ClusterComputeResource, vms []ref) bool {
	for i, vm := range vms {
		m := inv.machine(vm)
		if m == nil || m.spec.Template || m.spec.HalfMade || inv.clusterOf(m.spec.Host) != cluster || slices.Contains(vms[:i], vm) {
			return false
		}
	}
	return true
}

// checkRules refuses to start a VM while the others of its rule run and are as many as the hosts that are up.
// Users report this of vCenter for optional rules too, whatever its API reference says.
func (inv *inventory) checkRules(m *machine) fault {
	cluster := inv.clusterOf(m.spec.Host)
	hosts := lists.Filter(cluster.Host, func(host ref) bool {
		state := inv.objects[inv.paths[host]].(*simulator.HostSystem).Runtime
		return state.ConnectionState == types.HostSystemConnectionStateConnected && !state.InMaintenanceMode
	})
	for _, stored := range settingsOf(cluster).Rule {
		rule := stored.(*types.ClusterAntiAffinityRuleSpec)
		members := lists.Map(rule.Vm, inv.machine)
		running := lists.Filter(members, func(other *machine) bool { return other != nil && other.spec.running() })
		if hasDRS(cluster) && isTrue(rule.Enabled) && slices.Contains(members, m) && len(running) >= len(hosts) {
			return &types.RuleViolation{Host: &m.host.Self, Rule: rule}
		}
	}
	return nil
}

func (inv *inventory) dropFromRules(m *machine) {
	for _, host := range inv.hosts {
		for _, stored := range settingsOf(inv.clusterOf(inv.paths[host.Self])).Rule {
			rule := stored.(*types.ClusterAntiAffinityRuleSpec)
			// The list is also that of the recorded request, which must stay as it was sent.
			rule.Vm = slices.DeleteFunc(slices.Clone(rule.Vm), func(vm ref) bool { return key(vm) == m.Self })
		}
	}
}
