package bootstrap

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// members lists the VMs that belong to a pool.
func (c *planner) members(topology *Topology) ([]Node, Findings) {
	var members []Node
	var findings Findings
	for i := range topology.VCenters {
		inventory := &topology.VCenters[i]
		for _, folder := range inventory.MissingFolders {
			findings = append(findings, checks.FolderNotFound.Finding(folder,
				fmt.Sprintf("folder %s was not found on %s, or is not visible to this account", folder, inventory.Server),
				"correct vcenters[].folders (a path such as /DATACENTER/vm/FOLDER), "+
					"or give the account the Read-only role on the folder and its parents"))
		}
		for _, datacenter := range inventory.MissingDatacenters {
			findings = append(findings, checks.DatacenterNotFound.Finding(datacenter,
				fmt.Sprintf("datacenter %s was not found on %s, is not visible to this account, or shares its name with another",
					datacenter, inventory.Server),
				"write its whole path in vcenters[].datacenters, remove it there, or give the account the Read-only role on it"))
		}
		for j := range inventory.VMs {
			vm := &inventory.VMs[j]
			pool := c.PoolOf(vm.Name)
			if reason := skipReason(vm, pool); reason != "" {
				findings = append(findings, skipped(vm, pool, reason))
				continue
			}
			members = append(members, Node{ProviderID: ProviderID(vm.UUID), Pool: pool, VM: vm, Inventory: inventory})
		}
	}
	return members, findings
}

// skipped warns of a VM that may be a node. A member that is down keeps its place by its UUID, which vCenter may withhold.
func skipped(vm *VM, pool *Pool, reason string) Finding {
	if pool == nil || vm.Template || vm.Placeholder || !vm.unreachable() {
		return checks.VMSkipped.Finding(vm.Name, reason, "")
	}
	return checks.VMSkipped.As(SeverityWarning).Finding(vm.Name,
		fmt.Sprintf("is %s in vCenter, which gives no BIOS UUID for it; "+
			"if it is a node, it loses its files, its place in the join list and its address in the provider's rules", vm.Connection),
		"reconnect its host or datastore, then render and apply again; if it is no node, move it out of the cluster's folders")
}

func (vm *VM) unreachable() bool { return vm.Connection != "" && vm.Connection != Connected }

func skipReason(vm *VM, pool *Pool) string {
	switch {
	case vm.Template:
		return "is a template"
	case vm.Placeholder:
		return "is a placeholder for a VM at another site"
	case !uuidPattern.MatchString(strings.ToLower(vm.UUID)):
		return "has no BIOS UUID: it is still being cloned, or vCenter cannot read its files"
	case pool == nil:
		return "matches no pool"
	}
	return ""
}

// identify fills in a member's name, addresses and zone, as far as they can be known.
func (c *planner) identify(node *Node) Findings {
	vm, override := node.VM, c.override(node.VM)
	if c.Zones != nil {
		node.Zone, _ = node.Inventory.ProviderZone(vm, *c.Zones)
	}

	findings := checkGuestInfo(vm)
	if len(findings) > 0 {
		return Findings{c.identifyDown(node, override, findings[0])}
	}

	node.IPs, findings = c.nodeIPs(vm)
	source, fix := vm.Hostname, "change the guest's host name, set nodeNames: vm, or give the VM a name under nodes"
	if c.NodeNames == NamesFromVM {
		source, fix = vm.Name, "rename the VM, set nodeNames: hostname, or give the VM a name under nodes"
	}
	node.Name = cmp.Or(override.Name, strings.ToLower(source))
	if reason := invalidNameReason(node.Name); reason != "" {
		node.Name = ""
		findings = append(findings, checks.NodeNameInvalid.Finding(vm.Name, fmt.Sprintf("%q cannot be a Node's name: %s", source, reason), fix))
	}
	return findings
}

// identifyDown goes by cluster.yaml and by what is known of the node, since what the guest last reported may be stale.
// It returns the finding that says why the VM is down, which for a node that keeps its place is a warning.
func (c *Cluster) identifyDown(node *Node, override NodeOverride, down Finding) Finding {
	known := cmp.Or(node.VM.LastKnown, &KnownNode{})
	usable := lists.Filter(known.IPs, func(ip netip.Addr) bool { return ip.IsGlobalUnicast() && ip.Zone() == "" && !ip.Is4In6() })
	node.Name, node.IPs = cmp.Or(override.Name, known.Name), c.fullyPinned(slices.Concat(override.IPs, usable))
	if c.NodeNames == NamesFromVM {
		node.Name = cmp.Or(override.Name, strings.ToLower(node.VM.Name))
	}
	if invalidNameReason(node.Name) != "" {
		node.Name = ""
	}
	switch {
	case node.VM.LastKnown == nil:
		down.Fix += "; if it is a node already, name its cluster with --kubeconfig or render into its bundle, and it keeps its place; " +
			"to go on without it, pass --ignore-checks " + down.Check
	case node.Name != "" && len(node.IPs) > 0:
		down.Severity = SeverityWarning
		down.Message += fmt.Sprintf("; it keeps its place as the node %s at %s", node.Name, node.NodeIP())
	default:
		down.Fix += "; to keep its place, give its name and an address of each IP family under nodes, and ignore this check"
	}
	return down
}

// checkGuestInfo returns a finding if vCenter has no current information from the guest.
func checkGuestInfo(vm *VM) Findings {
	const needed = "the cloud provider needs the host name and NICs that it reports, even with a pinned address"
	switch {
	case vm.unreachable():
		return Findings{checks.VMUnreachable.Finding(vm.Name,
			fmt.Sprintf("is %s in vCenter, so what is known about it may be stale", vm.Connection),
			"reconnect its host or datastore, or move the VM out of the cluster's folders")}
	case vm.Power != PoweredOn:
		state := "powered off"
		if vm.Power == Suspended {
			state = "suspended"
		}
		return Findings{checks.VMPoweredOff.Finding(vm.Name, "is "+state+", so vCenter does not know its host name and addresses",
			"power it on, or move it out of the cluster's folders")}
	case !vm.ToolsRunning:
		return Findings{checks.ToolsNotRunning.Finding(vm.Name, "VMware Tools is not running; "+needed,
			"install open-vm-tools in the guest and start it")}
	case vm.Hostname == "":
		return Findings{checks.ToolsNotRunning.Finding(vm.Name, "VMware Tools reports no host name; "+needed,
			"wait until the guest has booted, or restart open-vm-tools in it")}
	}
	return nil
}

// fullyPinned orders pins by family, or returns none unless every family has one.
func (c *Cluster) fullyPinned(pins []netip.Addr) []netip.Addr {
	var ordered []netip.Addr
	for _, family := range c.Network.Families() {
		i := slices.IndexFunc(pins, func(pin netip.Addr) bool { return FamilyOf(pin) == family })
		if i < 0 {
			return nil
		}
		ordered = append(ordered, pins[i])
	}
	return ordered
}

func invalidNameReason(name string) string {
	switch {
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return "it may hold only letters, digits, hyphens and dots, and must start and end with a letter or digit"
	case len(name) > validation.LabelValueMaxLength:
		return "it becomes the label kubernetes.io/hostname, which holds at most 63 characters"
	case name == "localhost" || strings.HasPrefix(name, "localhost."):
		return "it is the name of a guest that was never given one"
	}
	return ""
}

// clearDuplicateNames clears the names that several members share, with one finding for each name.
func clearDuplicateNames(members []Node) Findings {
	holders := map[string][]*Node{}
	for i := range members {
		holders[members[i].Name] = append(holders[members[i].Name], &members[i])
	}
	var findings Findings
	for _, member := range members {
		name := member.Name
		if name == "" || len(holders[name]) < 2 {
			continue
		}
		var paths []string
		for _, holder := range holders[name] {
			paths, holder.Name = append(paths, holder.VM.Path), ""
		}
		findings = append(findings, checks.NodeNameDuplicate.Finding(member.VM.Name,
			fmt.Sprintf("%d VMs would all be the Node %q: %s", len(paths), name, strings.Join(paths, ", ")),
			"give each guest its own host name, change nodeNames (hostname or vm), or name them under nodes"))
	}
	return findings
}
