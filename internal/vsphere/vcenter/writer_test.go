package vcenter_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestThereIsNoWriterWithoutMachines(t *testing.T) {
	t.Parallel()
	sim := vcsim.Run(t, small())
	_, err := vcenter.Access{Server: sim.VCenter(prod), Account: sim.Account()}.ConnectWriter(t.Context(), plainCluster(), &change.Gate{})
	says(t, err, "no pool of cluster.yaml has machines")
	equal(t, "calls", sim.Usage().Calls, 0)
}

func TestEveryMethodRefusesAVMThatIsNotTheClusters(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	f.configured()
	own := f.vm(w1).ExtraConfig["kubeadm-vsphere.mark"]
	forID := strings.Replace(own, newID, secondID, 1)
	place := f.site().Places[onEast]
	for name, vm := range map[string]vcsim.VM{
		"no mark":             {},
		"a hand-made clone":   {ExtraConfig: markSetting(own)},
		"another cluster's":   {ExtraConfig: markSetting(strings.Replace(forID, `"prod"`, `"test"`, 1))},
		"another endpoint's":  {ExtraConfig: markSetting(strings.Replace(forID, "192.0.2.100", "192.0.2.200", 1))},
		"a later release's":   {ExtraConfig: markSetting(strings.Replace(forID, `"version":1`, `"version":2`, 1))},
		"a guest's forgery":   {ExtraConfig: map[string]string{"guestinfo.kubeadm-vsphere.mark": forID}},
		"now a template":      {ExtraConfig: markSetting(forID), Template: true},
		"outside the folders": {ExtraConfig: markSetting(forID), Path: prod + "-old/w-2"},
	} {
		vm.InstanceUUID = secondID
		if vm.Path == "" {
			vm.Path = prod + "/w-2"
		}
		check(t, f.AddVM(vm))
		ctx, w := t.Context(), f.writer
		equal(t, name+": writes", f.writes(func() {
			_, listing := w.ForeignDisks(ctx, secondID)
			_, detaching := w.DetachForeignDisks(ctx, secondID)
			for _, err := range []error{
				listing, detaching, w.Clone(ctx, f.order("w-2", secondID, ubuntuTemplate)), w.Configure(ctx, secondID, guestKeys("w-2")),
				w.PowerOn(ctx, secondID), w.AwaitGuest(ctx, secondID), w.TakeHostKey(ctx, secondID), w.PowerOff(ctx, secondID),
				w.Destroy(ctx, secondID), w.KeepApart(ctx, place.Cluster, []string{newID, secondID}),
			} {
				refusedAsNotOurs(t, name, err)
			}
		}), nil)
		check(t, f.DeleteVM(vm.Path))
	}
}

// lifeOf runs all that a Writer does to w-1, with a volume attached before the end.
func lifeOf(f *factory) {
	t, ctx := f.t, f.t.Context()
	f.started()
	check(t, f.writer.TakeHostKey(ctx, newID))
	check(t, f.AttachDisk(w1, "pv-1"))
	check(t, f.writer.PowerOff(ctx, newID))
	detached, err := f.writer.DetachForeignDisks(ctx, newID)
	check(t, err)
	equal(t, "detached disks", len(detached), 1)
	check(t, f.writer.Destroy(ctx, newID))
	equal(t, "VMs", f.inFolder(), nil)
}

var writesOfALife = []string{
	"CloneVM_Task", "UpgradeVM_Task", "ReconfigVM_Task", "PowerOnVM_Task", "ReconfigVM_Task",
	"PowerOffVM_Task", "ReconfigVM_Task", "Destroy_Task",
}

func TestNoWriteIsRepeatedAfterALostReply(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"UpgradeVM_Task", "ReconfigVM_Task", "PowerOnVM_Task", "PowerOffVM_Task", "Destroy_Task"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			f := newFactory(t)
			f.Inject(vcsim.Faults{Method: method, Dropped: 100})
			equal(t, "writes", f.writes(func() { lifeOf(f) }), writesOfALife)
		})
	}
}

func TestEachWritePassesTheGateAndOutlastsItsSession(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	var steps []string
	f.gate.Before = func(step string) error {
		steps = append(steps, step)
		f.ExpireSessions()
		return nil
	}
	equal(t, "writes", f.writes(func() { lifeOf(f) }), writesOfALife)
	equal(t, "steps at the gate", len(steps), len(writesOfALife))
	for _, write := range f.Writes() {
		if request, ok := write.Request.(*types.ReconfigVM_Task); ok && request.Spec.ChangeVersion == "" {
			t.Errorf("a reconfiguration has no changeVersion: %+v", request.Spec)
		}
	}
}

func TestAWriteWhoseResultStaysUnknownIsGivenUp(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	f.configured()
	f.Inject(vcsim.Faults{Method: "PowerOnVM_Task", Reply: &vcsim.Reply{Status: http.StatusGatewayTimeout}})
	says(t, f.writer.PowerOn(t.Context(), newID), "power on "+w1, "may have been made or not", "504", "run the command again")
	equal(t, "attempts", f.Usage().Methods["PowerOnVM_Task"], 4)
}

func TestADryRunReportsAndWritesNothing(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	f.started()
	check(t, f.AttachDisk(w1, "pv-1"))
	volume, _ := f.Disk("pv-1")
	var report strings.Builder
	f.gate = &change.Gate{DryRun: true, Report: &report}
	ctx, w := t.Context(), f.connect()
	equal(t, "writes", f.writes(func() {
		check(t, w.Clone(ctx, f.order("w-2", secondID, ubuntuTemplate)))
		check(t, w.Clone(ctx, f.order("w-3", thirdID, ovfItem)))
		check(t, errors.Join(w.Configure(ctx, secondID, guestKeys("w-2")), w.PowerOn(ctx, secondID), w.TakeHostKey(ctx, secondID)))
		check(t, w.PowerOff(ctx, newID))
		says(t, w.Destroy(ctx, newID), "disks that it was not made with")
		_, err := w.DetachForeignDisks(ctx, newID)
		check(t, errors.Join(err, w.Destroy(ctx, newID)))
	}), nil)
	equal(t, "the report", strings.Split(strings.TrimSpace(report.String()), "\n"), []string{
		"would clone w-2 from " + ubuntuTemplate, "would deploy w-3 from " + ovfItem,
		"would give the new VM its name and addresses", "would power on the new VM", "would store the SSH host key of the new VM",
		"would power off " + w1, "would detach " + volume.Backing() + " from " + w1, "would destroy " + w1,
	})
}

func TestAVMThatSomebodyStartedTooSoon(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	ctx := t.Context()
	f.clone("w-1", newID)
	says(t, f.writer.PowerOn(ctx, newID), "has not been given its name and addresses")
	check(t, f.PowerOn(w1))
	check(t, f.SetGuestInfo(w1, guestinfo.HostKey, publicKey))
	const added = "[fast] w-1/w-1_2.vmdk"
	check(t, f.UpdateVM(w1, func(vm *vcsim.VM) { vm.PlainDisks = append(vm.PlainDisks, added) }))
	equal(t, "writes", f.writes(func() {
		says(t, f.writer.Configure(ctx, newID, guestKeys("w-1")), "is poweredOn", "power it off")
		says(t, f.writer.TakeHostKey(ctx, newID), "has not been given its name and addresses")
		says(t, f.writer.Destroy(ctx, newID), "is poweredOn")
	}), nil)

	check(t, f.PowerOff(w1))
	says(t, f.writer.Destroy(ctx, newID), added)
	check(t, f.writer.Configure(ctx, newID, guestKeys("w-1")))
	equal(t, "the key from that start", f.vm(w1).ExtraConfig[guestinfo.HostKey], "")
	foreign, err := f.writer.ForeignDisks(ctx, newID)
	check(t, err)
	equal(t, "foreign disks", foreign, []bootstrap.Disk{{File: added}})
}

func TestConfigureSetsNothingButGuestInfo(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	f.clone("w-1", newID)
	says(t, f.writer.Configure(t.Context(), newID, func(bootstrap.Mark, []string) (map[string]string, error) {
		return markSetting("{}"), nil
	}), "is no guestinfo")
	equal(t, "disks", f.mark(w1).Disks, nil)
}

func TestAwaitGuestSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	for want, edit := range map[string]func(*vcsim.VM){
		"VMware Tools does not run":               func(vm *vcsim.VM) { vm.NoTools = true },
		`reports the host name "ubuntu\tguest"`:   func(vm *vcsim.VM) { vm.Hostname = "ubuntu\tguest" },
		"does not report the address 192.0.2.21":  func(vm *vcsim.VM) { vm.NICs[0].IPs = []string{"192.0.2.99/24"} },
		"reports no address from DHCP on storage": func(vm *vcsim.VM) { vm.NICs[1].IPs = []string{"169.254.1.1/16", "2001:db8::1/64"} },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := newFactory(t)
			f.started()
			check(t, f.UpdateVM(w1, edit))
			await := func(ctx context.Context) error { return f.writer.AwaitGuest(ctx, newID) }
			f.timesOut(await, want, w1, "cloud-init with the VMware datasource", "docs/templates.md")

			check(t, f.PowerOff(w1))
			says(t, f.writer.AwaitGuest(t.Context(), newID), "no longer runs")
		})
	}
}

func TestTheHostKeyIsCheckedAndTakenOnce(t *testing.T) {
	t.Parallel()
	f := newFactory(t, func(c *vcsim.Config) { c.Guests = nil })
	ctx := t.Context()
	f.started()
	f.timesOut(func(ctx context.Context) error { return f.writer.TakeHostKey(ctx, newID) }, "has not published its SSH", "docs/templates.md")
	check(t, f.SetGuestInfo(w1, guestinfo.HostKey, publicKey+"\n@cert-authority * "+publicKey))
	says(t, f.writer.TakeHostKey(ctx, newID), "no usable SSH host key")
	equal(t, "the key", f.mark(w1).HostKey, "")

	check(t, f.SetGuestInfo(w1, guestinfo.HostKey, publicKey+" root@w-1"))
	check(t, f.writer.TakeHostKey(ctx, newID))
	check(t, f.SetGuestInfo(w1, guestinfo.HostKey, strings.Replace(publicKey, "Hh8g", "Hh8h", 1)))
	check(t, f.writer.TakeHostKey(ctx, newID))
	equal(t, "the key", f.mark(w1).HostKey, publicKey)
}

func TestAChangeOfTheMarkAfterTheLookIsNotOverwritten(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	f.started()
	f.gate.Before = func(string) error {
		return f.UpdateVM(w1, func(vm *vcsim.VM) {
			mark := strings.TrimSuffix(vm.ExtraConfig["kubeadm-vsphere.mark"], "}")
			vm.ExtraConfig["kubeadm-vsphere.mark"] = mark + `,"hostKey":"` + publicKey + `"}`
		})
	}
	equal(t, "writes", f.writes(func() { check(t, f.writer.TakeHostKey(t.Context(), newID)) }), []string{"ReconfigVM_Task"})
	equal(t, "the key", f.mark(w1).HostKey, publicKey)
}

func TestDestroyKeepsEveryDiskThatTheVMWasNotMadeWith(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	ctx := t.Context()
	f.started()
	const added = "[fast] w-1/w-1_2.vmdk"
	check(t, f.AttachDisk(w1, "pv-1"))
	check(t, f.UpdateVM(w1, func(vm *vcsim.VM) { vm.PlainDisks = append(vm.PlainDisks, added) }))
	volume, _ := f.Disk("pv-1")
	want := []bootstrap.Disk{{ID: "pv-1", File: volume.Backing()}, {File: added}}
	foreign, err := f.writer.ForeignDisks(ctx, newID)
	check(t, err)
	equal(t, "foreign disks", foreign, want)

	equal(t, "writes", f.writes(func() {
		says(t, f.writer.Destroy(ctx, newID), "that is off can be destroyed")
		_, err = f.writer.DetachForeignDisks(ctx, newID)
		says(t, err, "that is off can have its disks detached")
		check(t, f.PowerOff(w1))
		says(t, f.writer.Destroy(ctx, newID), volume.Backing(), added)
	}), nil)

	detached, err := f.writer.DetachForeignDisks(ctx, newID)
	check(t, err)
	equal(t, "detached disks", detached, want)
	check(t, f.writer.Destroy(ctx, newID))
	_, kept := f.Disk("pv-1")
	equal(t, "the volume, the added disk, its own second disk", []bool{kept, f.HasFile(added), f.HasFile("[fast] w-1/w-1_1.vmdk")},
		[]bool{true, true, false})
	equal(t, "writes for a VM that is gone", f.writes(func() { check(t, f.writer.Destroy(ctx, newID)) }), nil)
}

func TestNothingIsConcludedFromAHostThatIsNotConnected(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	ctx := t.Context()
	f.configured()
	check(t, f.SetHostConnected(east+"/esx-b", false))
	equal(t, "writes", f.writes(func() {
		_, listing := f.writer.ForeignDisks(ctx, newID)
		for _, err := range []error{listing, f.writer.PowerOff(ctx, newID), f.writer.PowerOn(ctx, newID), f.writer.Destroy(ctx, newID)} {
			says(t, err, "is not connected")
		}
	}), nil)
}

func TestKeepApartMakesEditsAndRemovesItsRule(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	f.clone("cp-1", newID)
	f.clone("cp-2", secondID)
	f.clone("cp-3", thirdID)
	cluster := f.site().Places[onEast].Cluster
	keepApart := func(ids ...string) int {
		return len(f.writes(func() { check(t, f.writer.KeepApart(t.Context(), cluster, ids)) }))
	}
	equal(t, "writes for one VM", keepApart(newID), 0)

	f.Inject(vcsim.Faults{Method: "ReconfigureComputeResource_Task", Dropped: 1})
	equal(t, "writes for two, with a lost reply", keepApart(newID, secondID), 1)
	const name = "kubeadm-vsphere-prod-control-planes"
	rule := vcsim.Rule{Key: f.Rules(east)[0].Key, Name: name, VMs: []string{cp1, prod + "/cp-2"}, Enabled: true}
	equal(t, "rules", f.Rules(east), []vcsim.Rule{rule})
	equal(t, "writes for the same two", keepApart(secondID, newID), 0)

	equal(t, "writes for another", keepApart(newID, thirdID), 1)
	rule.VMs[1] = prod + "/cp-3"
	equal(t, "rules", f.Rules(east), []vcsim.Rule{rule})

	f.cluster = placedAt(f.Server, onEast)
	f.cluster.ControlPlane.Endpoint = "192.0.2.200:6443"
	says(t, f.connect().KeepApart(t.Context(), cluster, nil), "keeps no VM of this cluster apart")

	equal(t, "writes for one again", keepApart(newID), 1)
	equal(t, "rules", f.Rules(east), nil)
	equal(t, "DRS", f.site().Places[onEast].DRS, true)
}

// threeOnTwoHosts has three control planes in the rule, of which two run.
func threeOnTwoHosts(t *testing.T) *factory {
	t.Helper()
	f := newFactory(t)
	ctx, ids := t.Context(), []string{newID, secondID, thirdID}
	for i, name := range []string{"cp-1", "cp-2", "cp-3"} {
		f.clone(name, ids[i])
		check(t, f.writer.Configure(ctx, ids[i], guestKeys(name)))
	}
	check(t, f.writer.KeepApart(ctx, f.site().Places[onEast].Cluster, ids))
	check(t, errors.Join(f.writer.PowerOn(ctx, newID), f.writer.PowerOn(ctx, secondID)))
	return f
}

func TestTheClustersOwnRuleGivesWayToAStart(t *testing.T) {
	t.Parallel()
	f, ctx := threeOnTwoHosts(t), t.Context()
	rule := f.Rules(east)[0]
	equal(t, "is on while each VM has a host", rule.Enabled, true)

	f.gate.Before = func(step string) error {
		if strings.HasPrefix(step, "turn off") {
			return errors.New("denied")
		}
		return nil
	}
	says(t, f.writer.PowerOn(ctx, thirdID), "RuleViolation", "turn off the DRS rule kubeadm-vsphere-prod-control-planes of "+east, "denied")
	f.gate.Before = nil

	equal(t, "writes", f.writes(func() { check(t, f.writer.PowerOn(ctx, thirdID)) }),
		[]string{"PowerOnVM_Task", "ReconfigureComputeResource_Task", "PowerOnVM_Task"})
	equal(t, "is off", f.vm(prod+"/cp-3").PoweredOff, false)
	rule.Enabled = false
	equal(t, "rules", f.Rules(east), []vcsim.Rule{rule})

	check(t, f.writer.KeepApart(ctx, f.site().Places[onEast].Cluster, []string{newID, secondID, thirdID}))
	equal(t, "is on again", f.Rules(east)[0].Enabled, true)
}

func TestAnotherRuleThatStopsAStartIsLeftOn(t *testing.T) {
	t.Parallel()
	f, ctx := threeOnTwoHosts(t), t.Context()

	// To a cluster of another name that has cp-3, the rule is somebody else's.
	check(t, f.UpdateVM(prod+"/cp-3", func(vm *vcsim.VM) {
		vm.ExtraConfig = markSetting(strings.Replace(vm.ExtraConfig["kubeadm-vsphere.mark"], `"prod"`, `"test"`, 1))
	}))
	f.cluster = placedAt(f.Server, onEast)
	f.cluster.Name = "test"
	equal(t, "writes", f.writes(func() { says(t, f.connect().PowerOn(ctx, thirdID), "RuleViolation") }), []string{"PowerOnVM_Task"})
}
