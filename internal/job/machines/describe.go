package machines

import (
	"fmt"
	"path"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Describe words a new VM for a plan: its source, size, place and addresses.
func (n NewVM) Describe() string {
	mark := n.Mark
	source := "from " + mark.Template
	if mark.CPUs > 0 {
		source += fmt.Sprintf(", cpus %d", mark.CPUs)
	}
	if mark.MemoryMB > 0 {
		source += ", memory " + size(mark.MemoryMB)
	}
	if mark.DiskMB > 0 {
		source += ", disk " + size(mark.DiskMB)
	}
	if n.Cloned != nil {
		source += "; resumed"
	}
	place := fmt.Sprintf("on %s, datastore %s", n.Host.Path, path.Base(mark.Placement.Datastore))
	return strings.Join(append([]string{source, place}, lists.Map(mark.NICs, describeNIC)...), "\n") + "\n"
}

// DescribeAddresses words the NICs of one of this cluster's VMs for a plan.
func DescribeAddresses(vm *bootstrap.VM) string {
	if vm.Mark == nil {
		return "" // it comes from a content library, and has got no further
	}
	return strings.Join(lists.Map(vm.Mark.NICs, describeNIC), "\n") + "\n"
}

func describeNIC(nic bootstrap.MarkedNIC) string {
	if !nic.Address.IsValid() {
		return "DHCP on " + nic.Network
	}
	return nic.Address.String() + " on " + nic.Network
}

// Describe words the rule for a plan.
func (r Rule) Describe() string {
	if len(r.Names) < 2 {
		return "remove this DRS rule from " + r.Cluster.Path + "\n"
	}
	return fmt.Sprintf("a DRS rule in %s keeps %s on different hosts\n", r.Cluster.Path, strings.Join(r.Names, ", "))
}
