// Package fencing decides whether a node's VM can still write to its volumes, and so what may be done about the node.
//
// The judgements are pure. A Target gathers the evidence for them, and the jobs recovery and remove act on them.
package fencing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// machine is a VM together with its host. The host is empty if the account cannot see it.
type machine struct {
	bootstrap.VM
	ESXi bootstrap.Host
	// server is its vCenter.
	server string
}

// machinesOf lists a topology's VMs that have a BIOS UUID in either byte order.
func machinesOf(topology *bootstrap.Topology, uuid string) []machine {
	var found []machine
	for _, inventory := range topology.VCenters {
		for _, vm := range slices.Concat(inventory.VMs, inventory.Others) {
			if !bootstrap.SameUUID(uuid, vm.UUID) {
				continue
			}
			m := machine{VM: vm, server: inventory.Server}
			if i := slices.IndexFunc(inventory.Hosts, func(host bootstrap.Host) bool { return host.Path == vm.Host }); i >= 0 {
				m.ESXi = inventory.Hosts[i]
			}
			found = append(found, m)
		}
	}
	return found
}

// State is what is known about a node's VM.
type State string

// The states. Only PoweredOff and Deleted let volumes go.
const (
	Running    State = "running"
	PoweredOff State = "powered-off"
	Deleted    State = "deleted"
	Unknown    State = "unknown"
)

// Override is what a person asserts because vCenter cannot prove it.
type Override struct {
	// VMDeleted says that the VM no longer exists.
	VMDeleted bool
	// HostFenced names the VM's ESXi host, and says that it is off and stays off.
	HostFenced string
}

func (o Override) given() bool { return o != Override{} }

// soleMachine picks the one VM that can be the node's. It returns neither a VM nor an error if vCenter shows nothing at all.
func soleMachine(uuid string, found []machine) (*machine, error) {
	runnable := slices.DeleteFunc(slices.Clone(found), func(m machine) bool { return m.Template || m.Placeholder })
	switch {
	case len(runnable) == 1:
		return &runnable[0], nil
	case len(runnable) > 1:
		var duplicates []string
		for _, m := range runnable {
			duplicates = append(duplicates, fmt.Sprintf("%s (%s, instance UUID %s)", m.Path, m.Power, m.InstanceUUID))
		}
		return nil, diag.WithFix(
			fmt.Errorf("%d VMs have the BIOS UUID %s, so no one of them is proved to be the node: %s",
				len(runnable), uuid, strings.Join(duplicates, ", ")),
			"give the copy a BIOS UUID of its own, or remove it from the inventory")
	case len(found) > 0:
		return nil, diag.WithFix(
			fmt.Errorf("only the template or placeholder %s has the BIOS UUID %s; the VM itself may be running at another site",
				found[0].Path, uuid),
			"find out where the VM is; once it is certain to stay off, remove that entry from the inventory and pass --vm-deleted")
	}
	return nil, nil
}

// reachable reports whether what vCenter says of the machine is current.
func (m *machine) reachable() bool {
	return m.Connection == bootstrap.Connected && m.ESXi.Connection == bootstrap.Connected
}

func (m *machine) hostLost() bool {
	return m.ESXi.Connection != "" && m.ESXi.Connection != bootstrap.Connected
}

// States returns what vCenter alone proves of each VM of a topology.
func States(topology *bootstrap.Topology) map[*bootstrap.VM]State {
	states := map[*bootstrap.VM]State{}
	for _, inventory := range topology.VCenters {
		hosts := map[string]bootstrap.Host{}
		for _, host := range inventory.Hosts {
			hosts[host.Path] = host
		}
		for _, vms := range [][]bootstrap.VM{inventory.VMs, inventory.Others} {
			for i, vm := range vms {
				states[&vms[i]] = (&machine{VM: vm, ESXi: hosts[vm.Host]}).state()
			}
		}
	}
	return states
}

// state is what vCenter alone proves.
func (m *machine) state() State {
	switch {
	case m == nil || m.Connection != bootstrap.Connected || m.hostLost():
		return Unknown
	case m.Power == bootstrap.PoweredOn:
		return Running
	case m.Power == bootstrap.PoweredOff && m.reachable():
		return PoweredOff
	}
	return Unknown
}

// proveStopped says why the VM might still write to its disks. Where an override holds, it becomes the VM's state.
func (v *Verdict) proveStopped() error {
	switch m := v.machine; {
	case m == nil && v.Override.VMDeleted:
		v.VM = Deleted
	case m == nil:
		return diag.WithFix(
			fmt.Errorf("no VM with the BIOS UUID %s was found, or it is not visible to this account, which is no proof that it is gone", v.UUID),
			"check with an administrator's account; if the VM has been deleted, pass --vm-deleted in place of any other claim")
	case v.Override.VMDeleted:
		return diag.WithFix(fmt.Errorf("--vm-deleted is wrong: the VM exists as %s (%s)", m.Path, m.Power), "leave out --vm-deleted")
	case v.Override.HostFenced != "":
		return v.proveFenced(m, v.Override.HostFenced)
	case m.hostLost():
		return diag.WithFix(
			fmt.Errorf("host %s of VM %s is %s in vCenter, so the VM may be running whatever its last known state",
				m.ESXi.Name, m.Path, m.ESXi.Connection),
			"reconnect the host; if it is dead, cut its power or its storage paths and pass --host-fenced "+m.ESXi.Name)
	case m.Connection != bootstrap.Connected:
		return diag.WithFix(fmt.Errorf("VM %s is %q in vCenter, so its power state proves nothing", m.Path, m.Connection),
			"reconnect the VM's host or datastore, and give this account the Read-only role on the host; "+
				"a dead host then takes --host-fenced HOST")
	case m.Power == bootstrap.PoweredOn:
		return diag.WithFix(fmt.Errorf("VM %s is running and may be writing to its volumes", m.Path),
			"repair the node, or power the VM off in vCenter and try again")
	case m.Power != bootstrap.PoweredOff:
		return diag.WithFix(fmt.Errorf("VM %s is %s, not powered off: it would resume with its volumes still mounted", m.Path, m.Power),
			"resume the VM, or power it off in vCenter and try again")
	case !m.reachable():
		return m.hostHidden("vCenter is connected to it")
	}
	return nil
}

func (v *Verdict) proveFenced(m *machine, host string) error {
	switch {
	case m.ESXi.Name == "":
		return m.hostHidden("it is " + host)
	case !strings.EqualFold(host, m.ESXi.Name) && host != m.ESXi.Path:
		return diag.WithFix(fmt.Errorf("--host-fenced %s is wrong: VM %s is on host %s (%s)", host, m.Path, m.ESXi.Name, m.Power),
			"check the host's name; if vSphere HA has restarted the VM elsewhere, the node comes back by itself")
	case !m.hostLost():
		return diag.WithFix(
			fmt.Errorf("--host-fenced %s is wrong: vCenter is connected to that host, and shows VM %s as %s", host, m.Path, m.Power),
			"leave out --host-fenced")
	}
	v.VM = PoweredOff
	return nil
}

func (m *machine) hostHidden(unproved string) error {
	return diag.WithFix(fmt.Errorf("the host of VM %s is not visible to this account, so nothing shows that %s", m.Path, unproved),
		"give this account the Read-only role on the VM's host")
}
