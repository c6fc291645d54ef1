package machines

import (
	"cmp"
	"net/netip"
	"path"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Forecast is the topology as it will be, so that the plan can be checked, rendered and compared before any VM is made.
type Forecast struct {
	Topology *bootstrap.Topology
	// guesses words what only vCenter or a DHCP server can decide, by the value that stands in for it.
	guesses map[string]string
	// leased names the VMs with a guessed address.
	leased sets.Set[string]
}

// Present returns the topology without the VMs that are to go, and without those that have yet to be seen running.
func (w *Work) Present() *bootstrap.Topology {
	present := *w.facts.Topology
	present.VCenters = slices.Clone(present.VCenters)
	gone := sets.New[string]()
	for _, vm := range w.Surplus {
		if !slices.Contains(w.staying, vm) {
			gone.Insert(vm.Path)
		}
	}
	for _, vm := range w.New {
		gone.Insert(w.pathOf(vm))
	}
	if replaced := w.facts.Replace; replaced != nil {
		gone.Insert(replaced.Path)
	}
	present.VCenters[0].VMs = lists.Filter(present.VCenters[0].VMs, func(vm bootstrap.VM) bool { return !gone.Has(vm.Path) })
	return &present
}

func (w *Work) pathOf(vm NewVM) string {
	if vm.Cloned != nil {
		return vm.Cloned.Path
	}
	return path.Join(w.facts.Cluster.MachineFolder(), vm.Name)
}

// Forecast adds the new VMs to [Work.Present].
func (w *Work) Forecast() *Forecast {
	f := &Forecast{Topology: w.Present(), guesses: map[string]string{}, leased: sets.New[string]()}
	inventory := &f.Topology.VCenters[0]
	for _, vm := range w.New {
		inventory.VMs = append(inventory.VMs, w.running(vm))
		if vm.Cloned == nil {
			f.guesses[vm.Mark.InstanceUUID] = "<the UUID of " + vm.Name + ">"
		}
	}
	leases := newLeases(w.facts.Cluster, inventory.VMs)
	added := inventory.VMs[len(inventory.VMs)-len(w.New):]
	for i := range added {
		for _, address := range leases.guess(&added[i]) {
			f.guesses[address.String()] = "<the leased address of " + added[i].Name + ">"
			f.leased.Insert(added[i].Name)
		}
	}
	slices.SortStableFunc(inventory.VMs, func(a, b bootstrap.VM) int { return cmp.Compare(a.Path, b.Path) })
	return f
}

// running is the VM as vCenter will report it, but for the addresses of DHCP.
func (w *Work) running(vm NewVM) bootstrap.VM {
	made := bootstrap.VM{
		Name: vm.Name, Path: w.pathOf(vm), UUID: vm.Mark.InstanceUUID, InstanceUUID: vm.Mark.InstanceUUID, Mark: &vm.Mark,
		Datacenter: vm.Place.Datacenter, Host: vm.Host.Path, ResourcePool: vm.Place.ResourcePool.Path,
		CPUs: cmp.Or(vm.Mark.CPUs, vm.Template.CPUs), MemoryMB: int(cmp.Or(vm.Mark.MemoryMB, vm.Template.MemoryMB)),
	}
	if vm.Cloned != nil {
		made = *vm.Cloned
	}
	made.Hostname, made.Power, made.Connection, made.ToolsRunning = vm.Name, bootstrap.PoweredOn, bootstrap.Connected, true
	made.DiskUUID, made.PVSCSI, made.HardwareVersion, made.NICs = true, true, 0, nil
	for i, marked := range vm.Mark.NICs {
		nic := bootstrap.NIC{Network: marked.Network, Virtual: true}
		if vm.Cloned == nil {
			nic.Network = vm.Networks[i].Name
		} else if path.IsAbs(nic.Network) {
			nic.Network = path.Base(nic.Network)
		}
		if marked.Address.IsValid() {
			nic.Addresses = []bootstrap.Address{{IP: marked.Address.Addr(), Bits: marked.Address.Bits()}}
		}
		made.NICs = append(made.NICs, nic)
	}
	return made
}

var uuidOrAddress = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d+(\.\d+){3}|[0-9a-f]+:[0-9a-f:]*:[0-9a-f]+`)

// Mask puts words in place of each value of a text that is only a guess.
func (f *Forecast) Mask(text string) string {
	return uuidOrAddress.ReplaceAllStringFunc(text, func(value string) string { return cmp.Or(f.guesses[value], value) })
}

// Weigh masks the findings of the forecast's plan, and drops the warnings that may rest on a guessed address.
func (f *Forecast) Weigh(findings bootstrap.Findings) (kept bootstrap.Findings) {
	for _, finding := range findings {
		if finding.Severity == bootstrap.SeverityError || !f.leased.Has(finding.Subject) {
			finding.Message, finding.Fix = f.Mask(finding.Message), f.Mask(finding.Fix)
			kept = append(kept, finding)
		}
	}
	return kept
}

// LastKnownAddresses lists those that the cluster knows of the nodes which are down.
func LastKnownAddresses(topology *bootstrap.Topology) (known []netip.Addr) {
	for _, inventory := range topology.VCenters {
		for _, vm := range inventory.VMs {
			if vm.LastKnown != nil {
				known = append(known, vm.LastKnown.IPs...)
			}
		}
	}
	return known
}
