package machines

import (
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Teardown is all that this tool has made in vCenter for a cluster.
type Teardown struct {
	VMs []bootstrap.VM
	// Rules holds the compute clusters that have the cluster's DRS rule.
	Rules    []vcenter.Object
	Findings bootstrap.Findings
}

// DecideTeardown reads nothing and changes nothing.
func DecideTeardown(cluster *bootstrap.Cluster, topology *bootstrap.Topology, site *vcenter.Site) *Teardown {
	t := &Teardown{Findings: leftOutside(strays(topology, site))}
	for _, folder := range topology.VCenters[0].MissingFolders {
		t.Findings = append(t.Findings, checks.FolderNotFound.Finding(folder,
			"was not found, or is not visible to this account, so its VMs would be left", "correct vcenters[].folders"))
	}
	census := takeCensus(cluster, topology, site.Unmarked)
	vms := census.poolless
	for _, pool := range census.pools {
		vms = slices.Concat(vms, pool.vms)
	}
	for _, vm := range vms {
		t.add(cluster, vm)
	}
	for _, vm := range census.halfMade {
		if chosen := site.Unmarked[vm.Name]; chosen != "" {
			deployed := *vm
			deployed.InstanceUUID = chosen
			t.VMs = append(t.VMs, deployed)
			continue
		}
		t.Findings = append(t.Findings, checks.VMNotOurs.Finding(vm.Name, "is still being cloned, so it does not show whose it is",
			"wait until its task in vCenter has ended"))
	}

	for _, place := range computeClusters(site) {
		if place.Rule != nil && place.MayEditRules {
			t.Rules = append(t.Rules, place.Cluster)
		}
	}
	if len(t.VMs) > 0 {
		t.Findings = append(t.Findings, CheckPrivileges(site, vcenter.ToDestroy)...)
	}
	return t
}

func (t *Teardown) add(cluster *bootstrap.Cluster, vm *bootstrap.VM) {
	switch {
	case !cluster.Made(vm):
		t.Findings = append(t.Findings, NotOurs(cluster, vm, "destroyed",
			"take it out of the cluster's folders; or pass --ignore-checks "+checks.VMNotOurs.ID+" to leave it and destroy the others"))
	case vm.Connection != bootstrap.Connected:
		t.Findings = append(t.Findings, checks.VMUnreachable.Finding(vm.Name,
			fmt.Sprintf("is %s in vCenter, so it can be neither powered off nor destroyed", vm.Connection),
			"reconnect its host or datastore; or pass --ignore-checks "+checks.VMUnreachable.ID+" to leave it and destroy the others"))
	default:
		t.VMs = append(t.VMs, *vm)
	}
}
