package vcenter_test

import (
	"errors"
	"testing"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// hung returns a fencer, and w-1 as a discovery has seen it.
func hung(t *testing.T, gate *change.Gate, config vcsim.Config) (*vcsim.Server, *vcenter.Fencer, bootstrap.VM) {
	t.Helper()
	sim := vcsim.Run(t, config)
	vm := discover(t, sim, plainCluster(), vcenter.Query{}, prod).VMs[1]
	fencer, err := vcenter.Access{Server: sim.VCenter(), Account: sim.Account()}.ConnectFencer(t.Context(), gate)
	check(t, err)
	t.Cleanup(fencer.Close)
	return sim, fencer, vm
}

func TestTheFencerPowersOffOnce(t *testing.T) {
	t.Parallel()
	for name, dropped := range map[string]int{"answered": 0, "reply lost": 1} {
		sim, fencer, vm := hung(t, &change.Gate{}, small())
		sim.Inject(vcsim.Faults{Method: "PowerOffVM_Task", Dropped: dropped})
		check(t, fencer.PowerOff(t.Context(), vm))
		check(t, fencer.PowerOff(t.Context(), vm))
		now, _ := sim.VM(w1)
		equal(t, name+": off", now.PoweredOff, true)
		equal(t, name+": writes", len(sim.Writes()), 1)
		equal(t, name+": its VM", sim.PathOf(sim.Writes()[0].Request.(*types.PowerOffVM_Task).This), w1)
	}
}

func TestTheFencerNeverResends(t *testing.T) {
	t.Parallel()
	sim, fencer, vm := hung(t, &change.Gate{}, small())
	sim.Inject(vcsim.Faults{Method: "PowerOffVM_Task", Unavailable: 1})
	says(t, fencer.PowerOff(t.Context(), vm), "may have been made or not")
	equal(t, "attempts", sim.Usage().Methods["PowerOffVM_Task"], 1)
}

func TestTheFencerRefusesWhatIsNoLongerThatRunningVM(t *testing.T) {
	t.Parallel()
	update := func(edit func(*vcsim.VM)) func(*vcsim.Server, *bootstrap.VM) error {
		return func(sim *vcsim.Server, _ *bootstrap.VM) error { return sim.UpdateVM(w1, edit) }
	}
	for _, c := range []struct {
		want string
		edit func(*vcsim.Server, *bootstrap.VM) error
	}{
		{"no longer has the BIOS and instance UUID", update(func(vm *vcsim.VM) { vm.UUID = secondID })},
		{"no longer has the BIOS and instance UUID", update(func(vm *vcsim.VM) { vm.InstanceUUID = secondID })},
		{"is suspended", update(func(vm *vcsim.VM) { vm.Suspended = true })},
		{"is gone", func(sim *vcsim.Server, _ *bootstrap.VM) error { return sim.DeleteVM(w1) }},
		{"is not connected", func(sim *vcsim.Server, vm *bootstrap.VM) error { return sim.SetHostConnected(vm.Host, false) }},
		{"is unknown", func(_ *vcsim.Server, vm *bootstrap.VM) error { vm.InstanceUUID = ""; return nil }},
	} {
		sim, fencer, vm := hung(t, &change.Gate{}, small())
		check(t, c.edit(sim, &vm))
		says(t, fencer.PowerOff(t.Context(), vm), c.want)
		equal(t, c.want+": writes", len(sim.Writes()), 0)
	}
}

func TestTheFencerPassesTheGateAndNamesItsPrivilege(t *testing.T) {
	t.Parallel()
	config := small()
	denying(prod, "VirtualMachine.Interact.PowerOff")(&config)
	gate := &change.Gate{Before: func(string) error { return errors.New("no longer the leader") }}
	sim, fencer, vm := hung(t, gate, config)
	says(t, fencer.PowerOff(t.Context(), vm), "no longer the leader")
	equal(t, "writes", len(sim.Writes()), 0)
	gate.Before = nil
	says(t, fencer.PowerOff(t.Context(), vm), "lacks the privilege VirtualMachine.Interact.PowerOff", "--print-roles")
}
