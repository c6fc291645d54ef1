package machines

import (
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// orders gives each missing VM its name, identity, host and addresses.
type orders struct {
	*Work
	addresses *addressBook
	hosts     *hostLoad
	// unneeded holds the findings of the pools that have all their VMs.
	unneeded bootstrap.Findings
}

func newOrders(w *Work) *orders {
	return &orders{Work: w, addresses: newAddressBook(w.facts), hosts: newHostLoad(w)}
}

// fill orders what a pool lacks.
func (o *orders) fill(pool members, census census) {
	taken := census.takenNames(o.facts.Site)
	var names []string
	if replaced := o.facts.Replace; replaced != nil && slices.Contains(pool.wanted(), replaced) {
		names = append(names, replaced.Name)
	}
	findings := checkPool(pool.Pool, o.facts.Site)
	for number, missing := 1, pool.missing(); missing > 0; number++ {
		name := pool.MachineName(number)
		if taken.Has(name) {
			continue
		}
		names, missing = append(names, name), missing-1
		if owner := o.facts.Cluster.PoolOf(name); owner != pool.Pool {
			findings = append(findings, checks.NodeNameInvalid.Finding(name,
				fmt.Sprintf("is the next free name of pool %s, and the earlier pool %s would take that VM", pool.Name, owner.Name),
				"give the two pools globs that do not overlap"))
		}
	}
	if len(names) == 0 {
		o.unneeded = lists.Union(o.unneeded, findings...)
		return
	}
	if len(findings) > 0 {
		o.Findings, o.Unorderable = lists.Union(o.Findings, findings...), lists.Union(o.Unorderable, findings...)
		return
	}
	for i, name := range names {
		nics, full := o.addresses.take(name, pool.Pool)
		if full != nil {
			o.Findings = append(o.Findings, exhausted(pool.Pool, *full, names[i:]))
			return
		}
		begun := slices.ContainsFunc(census.halfMade, func(vm *bootstrap.VM) bool { return vm.Name == name })
		o.New = append(o.New, NewVM{Order: o.order(name, pool.Pool, nics), Pool: pool.Pool, Begun: begun})
	}
}

// reportUnneeded leaves out what is reported already, for keeping another pool's VM from being made.
func (o *orders) reportUnneeded() {
	for _, finding := range o.unneeded {
		if !slices.Contains(o.Unorderable, finding) {
			o.Findings = append(o.Findings, whileUnneeded(finding))
		}
	}
}

// whileUnneeded weighs a finding of a pool that has all its VMs, whose upgrade must not wait for a host in maintenance.
func whileUnneeded(finding bootstrap.Finding) bootstrap.Finding {
	if finding.Check == checks.TemplateNotFound.ID {
		finding.Fix += "; while no VM has to be made, --ignore-checks " + finding.Check + " goes on without it"
	} else {
		finding.Severity = bootstrap.SeverityWarning
	}
	return finding
}

func (o *orders) order(name string, pool *bootstrap.Pool, nics []bootstrap.MarkedNIC) vcenter.Order {
	cluster, site, machines := o.facts.Cluster, o.facts.Site, pool.Machines
	// By number, so that a VM which is made again returns to its place.
	placement := machines.Placement[max(pool.MachineNumber(name)-1, 0)%len(machines.Placement)]
	place := site.Places[placement]
	host := o.hosts.take(fitHosts(place, machines), pool)
	return vcenter.Order{
		Name: name, Template: site.Templates[machines.Template], Place: place, Host: host.Object,
		Networks: lists.Map(machines.Networks, func(network bootstrap.MachineNetwork) vcenter.Network { return host.Networks[network.Name][0] }),
		Mark: bootstrap.Mark{
			Version: bootstrap.MarkVersion, Cluster: cluster.Name, Endpoint: cluster.ControlPlane.Endpoint, InstanceUUID: o.identity(name),
			Template: machines.Template, CPUs: machines.CPUs, MemoryMB: machines.MemoryMB(), DiskMB: machines.DiskMB(),
			Placement: placement, NICs: nics,
		},
	}
}

// identity is the same in every run, so that one finds the clone that another has begun.
// It moves on past a VM that had the name, and was renamed or moved away.
func (o *orders) identity(name string) string {
	cluster, site := o.facts.Cluster, o.facts.Site
	if chosen := site.Unmarked[name]; chosen != "" {
		return chosen
	}
	for generation := 0; ; generation++ {
		seed := fmt.Sprintf("kubeadm-vsphere://%s@%s%s/%s#%d",
			cluster.Name, cluster.ControlPlane.Endpoint, cluster.MachineFolder(), name, generation)
		id := uuid.NewSHA1(uuid.NameSpaceURL, []byte(seed)).String()
		// What holds it under this very name is being cloned, or is about to be destroyed.
		if holder := site.Instances[id]; holder == "" || holder == cluster.MachineFolder()+"/"+name {
			return id
		}
	}
}
