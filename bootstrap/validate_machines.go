package bootstrap

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Limits of vSphere, and of Kubernetes on its nodes.
const (
	maxMachines = 5000
	maxNICs     = 10
	maxCPUs     = 960
	// memoryStepMB is what a VM's memory is a multiple of.
	memoryStepMB = 4
)

func (v *validator) validateMachines() {
	for i := range v.Pools {
		pool, field := &v.Pools[i], fmt.Sprintf("pools[%d].machines", i)
		if pool.Machines == nil {
			if v.document.Has(field) {
				v.reject(field, "is empty", "indent count, template, placement and networks below it, or remove the key")
			}
			continue
		}
		v.validateCount(field+".count", pool)
		v.validateMachineNames(fmt.Sprintf("pools[%d].vms[0]", i), pool)
		v.validateTemplate(field+".template", pool.Machines)
		v.validateSizes(field, pool.Machines)
		v.validatePlacement(field+".placement", pool.Machines.Placement)
		v.validateMachineNetworks(field+".networks", pool.Machines.Networks)
	}
}

// validateCount takes no missing count for 0, which with --prune would destroy the pool.
func (v *validator) validateCount(field string, pool *Pool) {
	count := pool.Machines.Count
	if v.require(field, count != nil, "count: 3") && (*count < 0 || *count > maxMachines) {
		v.reject(field, fmt.Sprintf("%d is no number of VMs", *count), fmt.Sprintf("use 0 to %d", maxMachines))
	}
}

func (v *validator) validateMachineNames(field string, pool *Pool) {
	if len(pool.VMs) == 0 || pool.Machines.Count == nil || *pool.Machines.Count > maxMachines {
		return
	}
	glob := pool.VMs[0]
	if strings.Count(glob, "*") != 1 || strings.ContainsAny(glob, `?[\`) {
		v.reject(field, fmt.Sprintf("%q cannot name the VMs of machines", glob), `give it exactly one *, for the number, as in "w-*"`)
		return
	}
	poolOf := v.PoolFinder()
	for number := 1; number <= max(*pool.Machines.Count, 1); number++ {
		name := pool.MachineName(number)
		if len(validation.IsDNS1123Label(name)) > 0 {
			v.reject(field, fmt.Sprintf("gives the VM %q, which cannot be a host's name", name),
				"use at most 63 lower-case letters, digits and hyphens")
			return
		}
		if owner := poolOf(name); owner != pool {
			v.reject(field, fmt.Sprintf("gives the VM %s, which the earlier pool %s would take", name, owner.Name),
				"list this pool first, or give the two pools globs that do not overlap")
			return
		}
	}
}

func (v *validator) validateTemplate(field string, machines *Machines) {
	const fix = "write it like /dc1/vm/templates/ubuntu, or library:LIBRARY/ITEM"
	if !v.require(field, machines.Template != "", "template: /dc1/vm/templates/ubuntu") {
		return
	}
	if library, item, inLibrary := machines.LibraryItem(); inLibrary {
		if library == "" || item == "" {
			v.reject(field, fmt.Sprintf("%q does not name both a library and an item", machines.Template), fix)
		}
		return
	}
	written := machines.Template
	machines.Template = path.Clean("/" + written)
	if !strings.Contains(machines.Template[1:], "/vm/") {
		v.reject(field, fmt.Sprintf("%q is not the path of a template", written), fix)
	}
}

func (v *validator) validateSizes(field string, machines *Machines) {
	if cpus := machines.CPUs; cpus < 0 || cpus > maxCPUs {
		v.reject(field+".cpus", fmt.Sprintf("%d is no number of CPUs", cpus), fmt.Sprintf("use 1 to %d, or leave it out", maxCPUs))
	}
	v.validateSize(field+".memory", machines.Memory, "16Gi")
	v.validateSize(field+".disk", machines.Disk, "80Gi")
	if machines.MemoryMB()%memoryStepMB != 0 {
		v.reject(field+".memory", fmt.Sprintf("%s is no multiple of 4Mi, which vSphere needs", machines.Memory), "write it like 16Gi")
	}
}

// validateSize refuses 16G and 16: vCenter's GB is 1024 MiB, and a plain number would be bytes.
func (v *validator) validateSize(field, size, example string) {
	if size == "" {
		return
	}
	const least, most = 256 << 20, 62 << 40
	quantity, err := resource.ParseQuantity(size)
	switch bytes := quantity.Value(); {
	case err != nil || !strings.HasSuffix(size, "i") || bytes%(1<<20) != 0:
		v.reject(field, fmt.Sprintf("%q is no size in Mi, Gi or Ti", size), "write it like "+example)
	case bytes < least || bytes > most:
		v.reject(field, size+" is outside 256Mi to 62Ti", "write it like "+example)
	}
}

func (v *validator) validatePlacement(field string, placement []Placement) {
	v.require(field, len(placement) > 0, "placement: [{cluster: /dc1/host/east, datastore: shared}]")
	for i := range placement {
		place, field := &placement[i], fmt.Sprintf("%s[%d]", field, i)
		v.require(field+".datastore", place.Datastore != "", "datastore: shared")
		if !v.require(field+".cluster", place.Cluster != "", "cluster: /dc1/host/east") {
			continue
		}
		written := place.Cluster
		place.Cluster = path.Clean("/" + written)
		if !strings.Contains(place.Cluster[1:], "/host/") {
			v.reject(field+".cluster", fmt.Sprintf("%q is not the path of a compute cluster", written),
				"write the whole path, /DATACENTER/host/CLUSTER; `govc find / -type c` lists them")
		}
	}
}

func (v *validator) validateMachineNetworks(field string, networks []MachineNetwork) {
	v.require(field, len(networks) > 0, "networks: [{name: k8s}]")
	if len(networks) > maxNICs {
		v.reject(field, fmt.Sprintf("has more than the %d NICs that a VM can have", maxNICs), "list fewer")
	}
	for i, network := range networks {
		field := fmt.Sprintf("%s[%d]", field, i)
		v.require(field+".name", network.Name != "", "name: k8s")
		if j := slices.IndexFunc(network.DNS, func(ip netip.Addr) bool { return !isPlainUnicast(ip) }); j >= 0 {
			v.reject(fmt.Sprintf("%s.dns[%d]", field, j), "is no address of a name server", "write it like 192.0.2.2")
		}
		if network.Addresses != "" {
			v.validateRange(field, network)
		} else if network.Prefix != 0 || network.Gateway.IsValid() {
			v.reject(field, "has a prefix or a gateway, and no addresses", "add addresses: FIRST-LAST, or keep only the name for DHCP")
		}
		sameFamily := func(other MachineNetwork) bool {
			return other.Gateway.IsValid() && other.Gateway.Is4() == network.Gateway.Is4()
		}
		if network.Gateway.IsValid() && slices.ContainsFunc(networks[:i], sameFamily) {
			v.reject(field+".gateway", "is a second default gateway", "keep the gateway on one network")
		}
	}
}

func (v *validator) validateRange(field string, network MachineNetwork) {
	first, last := network.Range()
	if !isPlainUnicast(first) || !isPlainUnicast(last) || first.Is4() != last.Is4() || last.Less(first) {
		v.reject(field+".addresses", fmt.Sprintf("%q is no range of addresses", network.Addresses), "write it like 192.0.2.21-192.0.2.40")
		return
	}
	if !v.require(field+".prefix", network.Prefix != 0, "prefix: 24") {
		return
	}
	subnet, err := first.Prefix(network.Prefix)
	switch gateway := network.Gateway; {
	case err != nil:
		v.reject(field+".prefix", fmt.Sprintf("%d is no prefix length for %s", network.Prefix, first), "write it like 24")
	case !subnet.Contains(last):
		v.reject(field+".addresses", fmt.Sprintf("ends outside the subnet %s", subnet), "correct the range or the prefix")
	case gateway.IsValid() && !subnet.Contains(gateway) && (first.Is4() || gateway.Is4() || !gateway.IsLinkLocalUnicast()):
		v.reject(field+".gateway", fmt.Sprintf("%s is outside the subnet %s", gateway, subnet), "correct the gateway or the prefix")
	}
}

func isPlainUnicast(ip netip.Addr) bool {
	return ip.IsGlobalUnicast() && ip.Zone() == "" && !ip.Is4In6()
}

func (v *validator) validateFencing() {
	if !v.Fencing {
		return
	}
	if !v.RecoverWatch {
		v.reject("fencing", "needs recoverWatch, since it is the watcher that fences", "add recoverWatch: true")
	}
	for i, vcenter := range v.VCenters {
		field := fmt.Sprintf("vcenters[%d].fencingCredentialsFile", i)
		switch file := vcenter.FencingCredentialsFile; {
		case file == "":
			v.reject(field, "is needed for fencing", "name a file with the user and password of an account that may only read and power off")
		case slices.Contains([]string{vcenter.CredentialsFile, vcenter.AddonCredentialsFile, vcenter.MachineCredentialsFile}, file):
			v.reject(field, "is the file of another account", "give fencing an account of its own; `check --print-roles` prints its role")
		}
	}
}
