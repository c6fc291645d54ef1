// Package recovery takes nodes out of a cluster without risking their volumes'
// data: a dead one on proof that its VM is off, a live one by draining it.
//
// The judgements are pure. Recovery, Watcher and Removal carry them out.
package recovery

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// Machine is a VM together with its host. The host is empty if the account cannot see it.
type Machine struct {
	bootstrap.VM
	ESXi bootstrap.Host
}

// Finder asks every vCenter, each time anew, for all VMs that have a BIOS UUID in either byte order.
type Finder interface {
	Find(ctx context.Context, uuids ...string) (*bootstrap.Topology, error)
}

// machinesOf lists a topology's VMs that have a BIOS UUID in either byte order.
func machinesOf(topology *bootstrap.Topology, uuid string) []Machine {
	var found []Machine
	for _, inventory := range topology.VCenters {
		for _, vm := range slices.Concat(inventory.VMs, inventory.Others) {
			if !bootstrap.SameUUID(uuid, vm.UUID) {
				continue
			}
			machine := Machine{VM: vm}
			if i := slices.IndexFunc(inventory.Hosts, func(host bootstrap.Host) bool { return host.Path == vm.Host }); i >= 0 {
				machine.ESXi = inventory.Hosts[i]
			}
			found = append(found, machine)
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

// Vouch is what a person asserts because vCenter cannot prove it.
type Vouch struct {
	// VMDeleted says that the VM no longer exists.
	VMDeleted bool
	// HostFenced names the VM's ESXi host, and says that it is off and stays off.
	HostFenced string
}

// doubt is a reason to refuse.
type doubt struct{ message, fix string }

func doubtf(fix, format string, args ...any) *doubt { return &doubt{fmt.Sprintf(format, args...), fix} }

// soleMachine picks the one VM that can be the node's. It returns neither if vCenter shows nothing at all.
func soleMachine(uuid string, found []Machine) (*Machine, *doubt) {
	runnable := slices.DeleteFunc(slices.Clone(found), func(m Machine) bool { return m.Template || m.Placeholder })
	switch {
	case len(runnable) == 1:
		return &runnable[0], nil
	case len(runnable) > 1:
		var twins []string
		for _, twin := range runnable {
			twins = append(twins, fmt.Sprintf("%s (%s, instance UUID %s)", twin.Path, twin.Power, twin.InstanceUUID))
		}
		return nil, doubtf("give the copy a BIOS UUID of its own, or remove it from the inventory",
			"%d VMs have the BIOS UUID %s, so no one of them is proved to be the node: %s", len(runnable), uuid, strings.Join(twins, ", "))
	case len(found) > 0:
		return nil, doubtf("find out where the VM is; once it is certain to stay off, remove that entry from the inventory and pass --vm-deleted",
			"only the template or placeholder %s has the BIOS UUID %s; the VM itself may be running at another site", found[0].Path, uuid)
	}
	return nil, nil
}

// reachable reports whether what vCenter says of the machine is current.
func (m *Machine) reachable() bool {
	return m.Connection == bootstrap.Connected && m.ESXi.Connection == bootstrap.Connected
}

func (m *Machine) hostLost() bool {
	return m.ESXi.Connection != "" && m.ESXi.Connection != bootstrap.Connected
}

// state is what vCenter alone proves.
func (m *Machine) state() State {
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

// proveStopped says why a machine, which is nil if none was found, might still write to its disks.
func proveStopped(uuid string, m *Machine, vouch Vouch) (State, *doubt) {
	switch {
	case m == nil && vouch.VMDeleted:
		return Deleted, nil
	case m == nil:
		return Unknown, doubtf("check with an administrator's account; if the VM has been deleted, pass --vm-deleted in place of any other claim",
			"no VM with the BIOS UUID %s was found, or it is not visible to this account, which is no proof that it is gone", uuid)
	case vouch.VMDeleted:
		return m.state(), doubtf("leave out --vm-deleted", "--vm-deleted is wrong: the VM exists as %s (%s)", m.Path, m.Power)
	case vouch.HostFenced != "":
		return m.proveFenced(vouch.HostFenced)
	case m.hostLost():
		return Unknown, doubtf(fmt.Sprintf("reconnect the host; if it is dead, cut its power or its storage paths and pass --host-fenced %s", m.ESXi.Name),
			"host %s of VM %s is %s in vCenter, so the VM may be running whatever its last known state", m.ESXi.Name, m.Path, m.ESXi.Connection)
	case m.Connection != bootstrap.Connected:
		return Unknown, doubtf("reconnect the VM's host or datastore, and give this account the Read-only role on the host; a dead host then takes --host-fenced HOST",
			"VM %s is %q in vCenter, so its power state proves nothing", m.Path, m.Connection)
	case m.Power == bootstrap.PoweredOn:
		return Running, doubtf("repair the node, or power the VM off in vCenter and try again", "VM %s is running and may be writing to its volumes", m.Path)
	case m.Power != bootstrap.PoweredOff:
		return Unknown, doubtf("resume the VM, or power it off in vCenter and try again",
			"VM %s is %s, not powered off: it would resume with its volumes still mounted", m.Path, m.Power)
	case !m.reachable():
		return Unknown, doubtf("give this account the Read-only role on the VM's host",
			"the host of VM %s is not visible to this account, so nothing shows that vCenter is connected to it", m.Path)
	}
	return PoweredOff, nil
}

func (m *Machine) proveFenced(host string) (State, *doubt) {
	switch {
	case m.ESXi.Name == "":
		return m.state(), doubtf("give this account the Read-only role on the VM's host",
			"the host of VM %s is not visible to this account, so nothing shows that it is %s", m.Path, host)
	case !strings.EqualFold(host, m.ESXi.Name) && host != m.ESXi.Path:
		return m.state(), doubtf("check the host's name; if vSphere HA has restarted the VM elsewhere, the node comes back by itself",
			"--host-fenced %s is wrong: VM %s is on host %s (%s)", host, m.Path, m.ESXi.Name, m.Power)
	case !m.hostLost():
		return m.state(), doubtf("leave out --host-fenced", "--host-fenced %s is wrong: vCenter is connected to that host, and shows VM %s as %s", host, m.Path, m.Power)
	}
	return PoweredOff, nil
}
