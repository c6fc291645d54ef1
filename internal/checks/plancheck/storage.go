package plancheck

import (
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

func storage(plan *bootstrap.Plan) bootstrap.Findings {
	if plan.Cluster.CSI == nil {
		return nil
	}
	vms := readableVMs(plan)
	findings := lists.FlatMap(vms, hardware)
	for _, inventory := range plan.Topology.VCenters {
		findings = slices.Concat(findings, checks.CSIUser(inventory.AddonUser), privilegesMissing(plan, inventory))
	}
	return slices.Concat(findings, cbtMixed(vms), sharedDatastores(plan), misplacedTags(plan))
}

// readableVMs leaves out the unreachable ones, for which vCenter may withhold the hardware.
func readableVMs(plan *bootstrap.Plan) []*bootstrap.VM {
	vms := lists.Map(members(plan), func(node bootstrap.Node) *bootstrap.VM { return node.VM })
	return lists.Filter(vms, func(vm *bootstrap.VM) bool { return vm.Connection == "" || vm.Connection == bootstrap.Connected })
}

const oldestHardware = 15

func hardware(vm *bootstrap.VM) bootstrap.Findings {
	var findings bootstrap.Findings
	if !vm.DiskUUID {
		findings = append(findings, checks.DiskUUIDOff.Finding(vm.Name,
			"disk.EnableUUID is off, so a volume would attach but the guest could not find it",
			"set it (govc vm.change -vm PATH -e disk.enableUUID=TRUE), then power the VM off and on; a reboot is not enough"))
	}
	if vm.HardwareVersion != 0 && vm.HardwareVersion < oldestHardware {
		findings = append(findings, checks.HardwareVersionOld.Finding(vm.Name,
			fmt.Sprintf("has hardware version %d, and the CSI driver needs %d", vm.HardwareVersion, oldestHardware),
			"power it off and upgrade it (govc vm.upgrade -vm PATH -version 15)"))
	}
	if !vm.PVSCSI {
		findings = append(findings, checks.NoPVSCSI.Finding(vm.Name, "has no paravirtual SCSI controller, the only kind to which volumes attach",
			"add one (govc device.scsi.add -vm PATH -type pvscsi)"))
	}
	return findings
}

func cbtMixed(vms []*bootstrap.VM) bootstrap.Findings {
	var tracked, untracked []string
	for _, vm := range vms {
		if vm.ChangeTracking {
			tracked = append(tracked, vm.Name)
		} else {
			untracked = append(untracked, vm.Name)
		}
	}
	if len(tracked) == 0 || len(untracked) == 0 {
		return nil
	}
	return bootstrap.Findings{checks.CBTMixed.Finding(tracked[0],
		fmt.Sprintf("changed block tracking is on for %s and off for %s; a volume that was tracked does not attach to an untracked VM",
			term.List(tracked), term.List(untracked)),
		"set ctkEnabled alike on all nodes; backup software often turns it on")}
}
