package vcsim

import (
	"fmt"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
)

// Event is what a client has done to a VM.
type Event string

// The events. A guest hears of PoweredOff before vCenter shows it, and of the others afterwards.
const (
	PoweredOn  Event = "powered on"
	PoweredOff Event = "powered off"
	Destroyed  Event = "destroyed"
)

// Guests plays the guests of VMs. It may use the server's methods, which themselves cause no event.
// The client's task waits for it, and fails with its error.
type Guests func(s *Server, event Event, vm VM) error

// OnPower replaces Config.Guests.
func (s *Server) OnPower(guests Guests) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.guests = guests
}

// SetGuestInfo sets an advanced setting as the guest would. A guest can write no key outside "guestinfo.".
func (s *Server) SetGuestInfo(path, key, value string) error {
	if !strings.HasPrefix(key, "guestinfo.") {
		return fmt.Errorf("a guest cannot write %q", key)
	}
	return s.UpdateVM(path, func(vm *VM) { vm.setExtraConfig(key, value) })
}

func (s *Server) tellGuest(event Event, vm VM) fault {
	s.mu.RLock()
	guests := s.guests
	s.mu.RUnlock()
	if guests == nil {
		return nil
	}
	return systemError(guests(s, event, vm))
}

// withVM works on a VM that the user can reach with a privilege, and returns its description afterwards.
func (s *Server) withVM(user string, vm ref, privilege string, work func(call, *machine) fault) (after VM, refusal fault) {
	refusal = s.as(user, func(c call) fault {
		m, refusal := c.reach(vm, privilege)
		if refusal != nil {
			return refusal
		}
		defer func() { after = m.spec }()
		return work(c, m)
	})
	return after, refusal
}

func (s *Server) powerOn(user string, vm ref) fault {
	spec, refusal := s.withVM(user, vm, "VirtualMachine.Interact.PowerOn", func(c call, m *machine) fault {
		switch {
		case m.spec.Template, m.spec.Placeholder:
			return &types.NotSupported{}
		case m.spec.running():
			return wrongPower(m, types.VirtualMachinePowerStatePoweredOn)
		case m.host.Runtime.InMaintenanceMode:
			return &types.InvalidHostState{Host: &m.host.Self}
		}
		if refusal := c.checkRules(m); refusal != nil {
			return refusal
		}
		spec := m.spec
		spec.PoweredOff, spec.Suspended = false, false
		return systemError(c.describe(m, spec))
	})
	if refusal != nil {
		return refusal
	}
	return s.tellGuest(PoweredOn, spec)
}

// powerOff stops the guest first, so that a VM which is shown as off writes to no disk.
func (s *Server) powerOff(user string, vm ref) fault {
	spec, refusal := s.withVM(user, vm, "VirtualMachine.Interact.PowerOff", func(_ call, m *machine) fault {
		if m.spec.power() == types.VirtualMachinePowerStatePoweredOff {
			return wrongPower(m, types.VirtualMachinePowerStatePoweredOff)
		}
		return nil
	})
	if refusal != nil {
		return refusal
	}
	if refusal := s.tellGuest(PoweredOff, spec); refusal != nil {
		return refusal
	}
	return systemError(s.PowerOff(spec.Path))
}

func (s *Server) destroy(user string, vm ref) fault {
	spec, refusal := s.withVM(user, vm, "VirtualMachine.Inventory.Delete", func(c call, m *machine) fault {
		if m.spec.running() {
			return wrongPower(m, types.VirtualMachinePowerStatePoweredOff)
		}
		return systemError(c.destroy(m))
	})
	if refusal != nil {
		return refusal
	}
	return s.tellGuest(Destroyed, spec)
}

func wrongPower(m *machine, requested types.VirtualMachinePowerState) fault {
	return &types.InvalidPowerState{RequestedState: requested, ExistingState: m.spec.power()}
}
