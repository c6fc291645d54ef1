package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	govmomi "github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

const (
	settingsProperty = "config.extraConfig"
	vAppProperty     = "config.vAppConfig"
)

// vmState is a VM as it is read right before a change.
type vmState struct {
	*machine
	// above holds its folders, up to the root.
	above []ref
	// computeCluster is its host's, and zero if the account may not see that.
	computeCluster Object
	// reachable says that both the VM and its host are connected. Otherwise the rest is what vCenter saw last.
	reachable bool
	// unread names a property for which vCenter returned a fault.
	unread string
	// locked says that vCenter takes no reconfiguration now, as while it imports the disks of an OVF package.
	locked bool

	changeVersion, notes, vmx string
	coresPerSocket            int32
	hasVAppOptions            bool
	devices                   govmomi.VirtualDeviceList
	settings                  map[string]string
	snapshots                 []types.VirtualMachineSnapshotTree
}

var vmStateProperties = types.PropertySpec{Type: "VirtualMachine", PathSet: []string{
	"name", "parent", "parentVApp", uuidProperty, vmxProperty, "summary.config.instanceUuid", "summary.config.template",
	"summary.config.managedBy", "runtime.host", "runtime.powerState", "runtime.connectionState", "snapshot",
	"config.changeVersion", notesProperty, "config.version", "config.flags.diskUuidEnabled", vAppProperty,
	"config.hardware.numCoresPerSocket", devicesProperty, settingsProperty, "disabledMethod",
}}

// readVMState returns nil for a VM that is gone.
func (s *sender) readVMState(ctx context.Context, vm ref) (*vmState, error) {
	found, err := readEach(ctx, s.session, []ref{vm}, vmStateProperties, func(o object) object { return o })
	if err != nil || len(found) == 0 {
		return nil, s.readError(ctx, err)
	}
	o := found[0]
	places := []ref{cmp.Or(o.link("parentVApp"), o.link("parent")), o.link("runtime.host")}
	branches, err := (&discovery{Session: s.session}).readBranches(ctx, lists.Filter(places, func(place ref) bool { return place != ref{} }))
	if err != nil {
		return nil, s.readError(ctx, err)
	}
	return vmStateOf(o, branches), nil
}

func vmStateOf(o object, branches *tree) *vmState {
	vm := &vmState{
		machine:        branches.machineOf(o),
		changeVersion:  o.text("config.changeVersion"),
		notes:          o.text(notesProperty),
		vmx:            o.text(vmxProperty),
		coresPerSocket: property[int32](o, "config.hardware.numCoresPerSocket"),
		hasVAppOptions: hasVAppOptions(o),
		devices:        property[types.ArrayOfVirtualDevice](o, devicesProperty).VirtualDevice,
		settings:       settingsOf(o),
		snapshots:      property[types.VirtualMachineSnapshotInfo](o, "snapshot").RootSnapshotList,
	}
	vm.locked = slices.Contains(property[types.ArrayOfString](o, "disabledMethod").String, "ReconfigVM_Task")
	vm.Mark = parseMark(vm.settings[markKey])
	vm.above = lists.Map(branches.ancestors(vm.parent, byParent), func(e *entity) ref { return e.ref })
	host := branches.entities[vm.host]
	vm.reachable = vm.Connection == bootstrap.Connected && host != nil && host.connection == bootstrap.Connected
	if host != nil && branches.entities[host.parent] != nil {
		vm.computeCluster = Object{Path: branches.pathOf(host.parent), Type: host.parent.Type, Ref: host.parent.Value}
	}
	if len(o.MissingSet) > 0 {
		vm.unread = o.MissingSet[0].Path
	} else if len(vm.devices) == 0 {
		vm.unread = devicesProperty // every VM has controllers
	}
	return vm
}

func hasVAppOptions(vm object) bool {
	return slices.ContainsFunc(vm.PropSet, func(p types.DynamicProperty) bool { return p.Name == vAppProperty && p.Val != nil })
}

// settingsOf returns the advanced settings.
func settingsOf(o object) map[string]string {
	settings := map[string]string{}
	for _, option := range property[types.ArrayOfOptionValue](o, settingsProperty).OptionValue {
		setting := option.GetOptionValue()
		if value, _ := setting.Value.(string); value != "" {
			settings[setting.Key] = value
		}
	}
	return settings
}

func (vm *vmState) checkReachable() error {
	if vm.reachable {
		return nil
	}
	return diag.WithFix(fmt.Errorf("%s or its host is not connected, so what vCenter says of it may be stale", vm.Path),
		"reconnect the host in vCenter, and check that the account may see it")
}

// checkCurrent fails unless all that was read can be relied on.
func (vm *vmState) checkCurrent() error {
	if err := vm.checkReachable(); err != nil || vm.unread == "" {
		return err
	}
	return diag.WithFix(fmt.Errorf("%s of %s cannot be read", vm.unread, vm.Path),
		"check that its datastore is reachable, and that the account may read the VM")
}

// checkOff fails for a VM that runs or is suspended. what is the change that needs it off.
func (vm *vmState) checkOff(what string) error {
	if vm.Power == bootstrap.PoweredOff {
		return nil
	}
	return diag.WithFix(fmt.Errorf("%s is %s, and only a VM that is off can %s", vm.Path, vm.Power, what),
		"find out who has started it, power it off, and run the command again")
}
