package join

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// PlanUnlistedVM plans a VM that the plan does not list, for a cluster with openJoin. It tells
// the planner what VMware Tools would, so the same rules choose its name and addresses.
func PlanUnlistedVM(h *host.Host, plan *bootstrap.Plan, poolName, name string) (bootstrap.Node, error) {
	pool := plan.Cluster.Pool(poolName)
	if pool == nil {
		var pools []string
		for _, pool := range plan.Cluster.Pools {
			pools = append(pools, pool.Name)
		}
		return bootstrap.Node{}, diag.Problems{{Field: "--pool", Fix: "pass one of: " + strings.Join(pools, ", "),
			Message: "the cluster does not list this VM, so --pool must name one of its pools"}}
	}
	vm, err := describeVM(h, cmp.Or(name, h.Hostname()))
	if err != nil {
		return bootstrap.Node{}, err
	}

	alone := *plan.Cluster
	alone.Pools = []bootstrap.Pool{{Name: pool.Name, Role: pool.Role, VMs: []string{"*"}}}
	own, findings := bootstrap.NewPlan(&alone, &bootstrap.Topology{VCenters: []bootstrap.Inventory{{VMs: []bootstrap.VM{vm}}}})
	if len(own.Nodes) == 0 {
		return bootstrap.Node{}, &bootstrap.Refusal{Findings: findings}
	}
	self := own.Nodes[0]
	if other, taken := plan.Node(self.Name); taken {
		return bootstrap.Node{}, refuse(checks.NodeNameTaken.Finding(self.Name,
			"is the name of the planned VM "+other.ProviderID+", and this VM is "+self.ProviderID,
			"change this VM's host name, or pass --node NAME"))
	}
	return self, nil
}

func describeVM(h *host.Host, name string) (bootstrap.VM, error) {
	smbios, err := h.SMBIOS()
	if err != nil || smbios.Serial == "" {
		return bootstrap.VM{}, refuse(checks.VMUnknown.Finding(name,
			"has no VMware serial number, and its system UUID alone could be in either byte order; a wrong provider ID cannot be corrected",
			"put the VM in the cluster's folder and run `kubeadm-vsphere apply`, or turn off SMBIOS.reflectHost in its settings"))
	}
	interfaces, err := h.Interfaces()
	if err != nil {
		return bootstrap.VM{}, fmt.Errorf("list the network interfaces: %w", err)
	}
	vm := bootstrap.VM{Name: name, Path: name, Hostname: name, UUID: smbios.Serial, Power: bootstrap.PoweredOn, ToolsRunning: true}
	for _, nic := range interfaces {
		seen := bootstrap.NIC{Network: nic.Name, Virtual: nic.Device && nic.Up}
		for _, address := range nic.Addresses {
			seen.Addresses = append(seen.Addresses, bootstrap.Address{IP: address.Addr(), Bits: address.Bits()})
		}
		vm.NICs = append(vm.NICs, seen)
	}
	return vm, nil
}
