package restore

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
)

// Absent is a machine that may hold a member of etcd, and that the restore cannot reach to stop it.
type Absent struct {
	Name string
	// UUID is empty where its VM is not known.
	UUID string
}

// KnownMembers adds to a source's members those that have joined since: as an etcd lists them, or as an unfinished restore has noted.
func KnownMembers(archived []archive.Member, controlPlanes []Answer) []archive.Member {
	all := slices.Clone(archived)
	for _, answer := range controlPlanes {
		if journal := answer.Status.Restore; journal != nil {
			all = append(all, journal.Members...)
		}
	}
	for _, answer := range controlPlanes {
		all = append(all, answer.Status.Members...)
	}
	var known []archive.Member
	for _, member := range all {
		isSame := func(m archive.Member) bool {
			sameVM := member.ProviderID == "" || member.ProviderID == m.ProviderID
			return sameVM && m.Name == member.Name && slices.Equal(m.PeerURLs, member.PeerURLs)
		}
		if !slices.ContainsFunc(known, isSame) {
			known = append(known, member)
		}
	}
	return known
}

// Absentees lists the control planes of the plan and the members that have not answered, and the members' addresses.
func Absentees(plan *bootstrap.Plan, members []archive.Member, answered []Answer) (absent []Absent, peers []string) {
	isAnswering := func(uuid string) bool {
		return slices.ContainsFunc(answered, func(a Answer) bool { return bootstrap.SameUUID(a.VM.UUID, uuid) })
	}
	for _, node := range slices.Concat(plan.Nodes, plan.LeftOut) {
		if node.IsControlPlane() && !isAnswering(node.VM.UUID) {
			absent = append(absent, Absent{Name: cmp.Or(node.Name, node.VM.Name), UUID: node.VM.UUID})
		}
	}
	for _, member := range members {
		foreign := lists.Filter(peersOf(member), func(peer netip.AddrPort) bool {
			return !slices.ContainsFunc(answered, func(a Answer) bool { return slices.Contains(a.IPs, peer.Addr()) })
		})
		peers = lists.Union(peers, lists.Map(foreign, netip.AddrPort.String)...)

		uuid, known := bootstrap.ParseProviderID(member.ProviderID)
		listed := slices.ContainsFunc(absent, func(a Absent) bool { return bootstrap.SameUUID(a.UUID, uuid) || !known && a.Name == member.Name })
		if !listed && (known && !isAnswering(uuid) || !known && len(foreign) > 0) {
			absent = append(absent, Absent{Name: cmp.Or(member.Name, fmt.Sprint(member.PeerURLs)), UUID: uuid})
		}
	}
	return absent, peers
}

func peersOf(member archive.Member) (peers []netip.AddrPort) {
	for _, text := range member.PeerURLs {
		if parsed, err := url.Parse(text); err == nil {
			if peer, err := netip.ParseAddrPort(parsed.Host); err == nil {
				peers = append(peers, peer)
			}
		}
	}
	return peers
}

// Proof is what is known of the absent members.
type Proof struct {
	// Findings has an error for each that may be running, and a warning for each that is off.
	Findings bootstrap.Findings
	// Unseen names those that neither vCenter nor the network shows. A person must vouch that they are gone.
	Unseen []string
}

// ProveStopped takes what vCenter has just said of the absent VMs, and the peers that have answered.
func ProveStopped(absent []Absent, found *bootstrap.Topology, answering []string) (proof Proof) {
	const why = ", and two clusters with the same keys would run side by side"
	for _, peer := range answering {
		proof.Findings = append(proof.Findings, unsafe(peer, "is the address of an etcd member of before, and still answers"+why,
			"power that machine off, or put its VM into a control plane pool"))
	}
	for _, machine := range absent {
		switch vm, state := stateOf(found, machine.UUID); state {
		case fencing.Deleted:
			proof.Unseen = append(proof.Unseen, machine.Name)
		case fencing.PoweredOff:
			proof.Findings = append(proof.Findings, checks.OldMemberLeft.Finding(machine.Name,
				"is off, so its VM "+vm.Path+" keeps its etcd member of before. If a majority of those start again, they serve the old data",
				"give the VM a bare disk before it starts again, and `kubeadm-vsphere up` joins it; or delete it"))
		default:
			proof.Findings = append(proof.Findings, unsafe(machine.Name,
				fmt.Sprintf("cannot be reached, and vCenter shows its VM %s as %s, so its etcd may be running%s", vm.Path, state, why),
				"let SSH reach it, so that the restore can stop it; or power the VM off"))
		}
	}
	slices.Sort(proof.Unseen)
	return proof
}

// stateOf is Deleted where vCenter shows no VM, and PoweredOff only if that is proved of every VM with the UUID.
func stateOf(found *bootstrap.Topology, uuid string) (shown *bootstrap.VM, state fencing.State) {
	state = fencing.Deleted
	for vm, own := range fencing.States(found) {
		if bootstrap.SameUUID(vm.UUID, uuid) && !vm.Template && (shown == nil || own != fencing.PoweredOff) {
			shown, state = vm, own
		}
	}
	return shown, state
}

// SpareDownVMs turns a plan's errors about VMs that are down into warnings. [ProveStopped] judges the control planes among them.
func SpareDownVMs(plan *bootstrap.Plan, findings bootstrap.Findings) (spared bootstrap.Findings) {
	down := map[string]bool{}
	for _, member := range slices.Concat(plan.Nodes, plan.LeftOut) {
		down[member.VM.Name] = member.VM.Down()
	}
	for _, finding := range findings {
		isAboutDown := slices.Contains([]string{checks.VMPoweredOff.ID, checks.VMUnreachable.ID, checks.ToolsNotRunning.ID}, finding.Check)
		if isAboutDown && down[finding.Subject] {
			finding.Severity, finding.Message, finding.Fix = bootstrap.SeverityWarning, "is down, so the restore leaves it out", ""
		}
		spared = append(spared, finding)
	}
	return spared
}
