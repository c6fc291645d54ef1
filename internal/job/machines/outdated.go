package machines

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// checkOutdated goes by what the VM was asked to be, so a VM that somebody has resized or moved since is not outdated.
func (c census) checkOutdated(cluster *bootstrap.Cluster, machines *bootstrap.Machines, vm *bootstrap.VM) bootstrap.Findings {
	mark := vm.Mark
	var differences []string
	differ := func(key, was, is string) {
		if was != is {
			differences = append(differences, fmt.Sprintf("%s %s, now %s", key, was, is))
		}
	}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	differ("template", mark.Template, machines.Template)
	differ("cpus", orTemplates(int64(mark.CPUs), number), orTemplates(int64(machines.CPUs), number))
	differ("memory", orTemplates(mark.MemoryMB, size), orTemplates(machines.MemoryMB(), size))
	differ("disk", orTemplates(mark.DiskMB, size), orTemplates(machines.DiskMB(), size))
	if !slices.Contains(machines.Placement, mark.Placement) {
		differences = append(differences, "a placement in "+mark.Placement.Cluster+" that is no longer listed")
	}
	if !slices.EqualFunc(mark.NICs, machines.Networks, fitsNetwork) {
		differences = append(differences, "other networks: "+strings.Join(lists.Map(mark.NICs, describeNIC), ", "))
	}
	if len(differences) == 0 {
		return nil
	}
	fix := "`kubeadm-vsphere replace " + vm.Name + "` makes it anew"
	if c.isOnlyControlPlane(cluster, vm) {
		fix += ", once it is not the only control plane: raise its pool's count to 3 and run `up` first"
	}
	return bootstrap.Findings{checks.VMOutdated.Finding(vm.Name, "was made with "+strings.Join(differences, "; "), fix)}
}

func orTemplates(value int64, format func(int64) string) string {
	if value == 0 {
		return "as the template's"
	}
	return format(value)
}

func fitsNetwork(nic bootstrap.MarkedNIC, network bootstrap.MachineNetwork) bool {
	addressFits := !nic.Address.IsValid()
	if network.Addresses != "" {
		addressFits = inRange(network, nic.Address.Addr()) && nic.Address.Bits() == network.Prefix
	}
	return addressFits && nic.Network == network.Name && nic.Gateway == network.Gateway && slices.Equal(nic.DNS, network.DNS)
}

// Pending tells a command that makes no VMs where they differ from cluster.yaml.
func Pending(cluster *bootstrap.Cluster, topology *bootstrap.Topology) (findings bootstrap.Findings) {
	if !cluster.HasMachines() {
		return nil
	}
	census := takeCensus(cluster, topology, nil)
	for _, pool := range census.pools {
		if len(pool.vms) != pool.count() {
			findings = append(findings, checks.ChangePending.Finding(pool.Name,
				fmt.Sprintf("has %s, and a count of %d", term.Count(len(pool.vms), "VM"), pool.count()), "run `kubeadm-vsphere plan`"))
		}
		for _, vm := range pool.wanted() {
			if pool.Machines != nil && cluster.Made(vm) {
				findings = append(findings, census.checkOutdated(cluster, pool.Machines, vm)...)
			}
		}
	}
	return findings
}
