package vcenter

import (
	"context"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// KeepApart makes the DRS rule that [RuleName] names hold these VMs. Below two VMs, which a rule needs, it removes the rule.
func (w *Writer) KeepApart(ctx context.Context, computeCluster Object, instanceUUIDs []string) error {
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	what := fmt.Sprintf("the DRS rule %s of %s", RuleName(w.cluster), computeCluster.Path)
	err := converge(ctx, func() error {
		var members []ref
		for _, instanceUUID := range instanceUUIDs {
			vm, err := w.find(ctx, instanceUUID)
			if err != nil {
				return err
			}
			members = lists.Union(members, vm.ref)
		}
		rules, err := w.readOwnRules(ctx, computeCluster)
		if err != nil {
			return err
		}
		verb, changes := ruleChanges(RuleName(w.cluster), rules, members)
		if len(changes) == 0 {
			return nil
		}
		return w.sender.changeRules(ctx, verb+" "+what, computeCluster.reference(), changes)
	})
	return w.unlessRehearsal(err, "set "+what)
}

// turnRuleOff reports whether the cluster's rule holds a VM, and turns it off if so.
// The rule is optional, but DRS is known to start no VM against such a rule either, as when it has more VMs than there are hosts.
func (w *Writer) turnRuleOff(ctx context.Context, instanceUUID string) (inRule bool, err error) {
	err = w.change(ctx, instanceUUID, func(ctx context.Context, vm *vmState) error {
		if vm.computeCluster.Type != "ClusterComputeResource" {
			return nil
		}
		rules, err := w.readOwnRules(ctx, vm.computeCluster)
		if err != nil {
			return err
		}
		var changes []types.ClusterRuleSpec
		for _, rule := range rules {
			if !slices.Contains(lists.Map(rule.Vm, normalizeRef), vm.ref) {
				continue
			}
			inRule = true
			if isEnabled(rule) {
				off := types.ClusterRuleInfo{Key: rule.Key, RuleUuid: rule.RuleUuid, Name: rule.Name, Enabled: new(false)}
				changes = append(changes, setRule(types.ArrayUpdateOperationEdit, off, rule.Vm))
			}
		}
		if len(changes) == 0 {
			return nil
		}
		what := fmt.Sprintf("turn off the DRS rule %s of %s, so that %s can start", RuleName(w.cluster), vm.computeCluster.Path, vm.Name)
		return w.sender.changeRules(ctx, what, vm.computeCluster.reference(), changes)
	})
	return inRule, err
}

// readOwnRules returns the rules of that name, of which the API allows several. It refuses one that is somebody else's.
func (w *Writer) readOwnRules(ctx context.Context, computeCluster Object) (own []*types.ClusterAntiAffinityRuleSpec, _ error) {
	properties := types.PropertySpec{Type: computeCluster.Type, PathSet: []string{"configurationEx"}}
	var config *types.ClusterConfigInfoEx
	_, err := readEach(ctx, w.sender.session, []ref{computeCluster.reference()}, properties, func(o object) struct{} {
		for _, p := range o.PropSet {
			if value, ok := p.Val.(types.ClusterConfigInfoEx); ok {
				config = &value
			}
		}
		return struct{}{}
	})
	if err != nil {
		return nil, w.sender.readError(ctx, err)
	}
	if config == nil {
		return nil, diag.WithFix(fmt.Errorf("%s is no compute cluster, or its rules cannot be read", computeCluster.Path), rolesFix)
	}
	for _, info := range config.Rule {
		if info.GetClusterRuleInfo().Name != RuleName(w.cluster) {
			continue
		}
		rule, isOwn := info.(*types.ClusterAntiAffinityRuleSpec)
		if isOwn && len(rule.Vm) > 0 {
			if isOwn, err = w.anyIsOurs(ctx, rule.Vm); err != nil {
				return nil, err
			}
		}
		if !isOwn {
			return nil, diag.WithFix(fmt.Errorf("the DRS rule %s of %s keeps no VM of this cluster apart, so it is left as it is",
				RuleName(w.cluster), computeCluster.Path), "rename that rule in vCenter")
		}
		own = append(own, rule)
	}
	return own, nil
}

func (w *Writer) anyIsOurs(ctx context.Context, vms []ref) (bool, error) {
	for _, r := range vms {
		vm, err := w.sender.readVMState(ctx, normalizeRef(r))
		if err != nil {
			return false, err
		}
		if vm != nil && w.checkOurs(vm) == nil {
			return true, nil
		}
	}
	return false, nil
}

// ruleChanges turns the present rules into one for the members, or into none.
func ruleChanges(name string, present []*types.ClusterAntiAffinityRuleSpec, members []ref) (verb string, changes []types.ClusterRuleSpec) {
	set := func(operation types.ArrayUpdateOperation, info types.ClusterRuleInfo) {
		info.Name, info.Enabled = name, new(true)
		changes = append(changes, setRule(operation, info, members))
	}
	surplus := present
	switch {
	case len(members) < 2:
		verb = "remove"
	case len(present) == 0:
		verb = "make"
		set(types.ArrayUpdateOperationAdd, types.ClusterRuleInfo{})
	default:
		verb, surplus = "edit", present[1:]
		if kept := present[0]; !keepsApart(kept, members) {
			set(types.ArrayUpdateOperationEdit, types.ClusterRuleInfo{Key: kept.Key, RuleUuid: kept.RuleUuid})
		}
	}
	for _, rule := range surplus {
		removal := types.ArrayUpdateSpec{Operation: types.ArrayUpdateOperationRemove, RemoveKey: rule.Key}
		changes = append(changes, types.ClusterRuleSpec{ArrayUpdateSpec: removal})
	}
	return verb, changes
}

// setRule adds or edits an optional rule.
func setRule(operation types.ArrayUpdateOperation, info types.ClusterRuleInfo, members []ref) types.ClusterRuleSpec {
	info.Mandatory = new(false)
	rule := &types.ClusterAntiAffinityRuleSpec{ClusterRuleInfo: info, Vm: members}
	return types.ClusterRuleSpec{ArrayUpdateSpec: types.ArrayUpdateSpec{Operation: operation}, Info: rule}
}

func isEnabled(rule *types.ClusterAntiAffinityRuleSpec) bool {
	return rule.Enabled != nil && *rule.Enabled
}

func keepsApart(rule *types.ClusterAntiAffinityRuleSpec, members []ref) bool {
	ids := func(refs []ref) []string {
		return lists.SortedSet(lists.Map(refs, func(r ref) string { return r.Value }))
	}
	return isEnabled(rule) && slices.Equal(ids(rule.Vm), ids(members))
}
