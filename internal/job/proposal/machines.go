package proposal

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// The least sizes of a draft. kubeadm refuses a control plane below 2 CPUs or 1700 MB, and a cloud image's disk holds few images.
const (
	leastCPUs     = 2
	leastMemoryMB = 4 << 10
	leastDiskMB   = 40 << 10
)

// Draft returns a cluster.yaml whose pools have machines. Where it would have to guess, it returns only findings.
// The error says that the folders are not empty.
func (m *Machines) Draft(inventory *bootstrap.Inventory, choices *vcenter.Choices) (string, bootstrap.Findings, error) {
	if vms := newDraft(inventory).vms; len(vms) > 0 {
		paths := lists.Map(vms, func(vm *bootstrap.VM) string { return vm.Path })
		return "", nil, diag.Problems{{
			Field: "--folder", Message: "holds VMs, and --template drafts a new cluster: " + term.List(paths),
			Fix: "name an empty folder, or leave out --template to propose a cluster of these VMs",
		}}
	}
	result, findings := m.choose(choices)
	if len(findings) > 0 {
		return "", findings, nil
	}
	text, findings := m.write(inventory, choices, result)
	return text, findings, nil
}

// machinesDraft is a draft with what its pools are made from.
type machinesDraft struct {
	*draft
	request  *Machines
	template vcenter.Template
	chosen   chosen
}

func (m *Machines) write(inventory *bootstrap.Inventory, choices *vcenter.Choices, result chosen) (string, bootstrap.Findings) {
	d := &machinesDraft{draft: newDraft(inventory), request: m, template: choices.Template, chosen: result}
	name := clusterName(m.server.Folders[0])
	d.line("# Proposed from vCenter. `kubeadm-vsphere plan` shows what `kubeadm-vsphere up` would make of it.")
	d.header(name)
	if m.KubernetesVersion == "" {
		d.needed("", "kubernetesVersion",
			fmt.Sprintf("the release to install, 1.%d to 1.%d, with all three parts; or give --kubernetes-version",
				release.OldestRendered, release.Newest))
	}
	d.line("kubernetesVersion: %s", toyaml.Scalar(m.KubernetesVersion))
	d.vcenter(m.server)
	d.controlPlane()
	d.network()

	prefix := namePrefix(name, choices.Names)
	d.line("# `up` makes each pool's VMs in the first folder, with a number from 1 in place of the *.")
	d.line("pools:")
	d.line("  - name: control-plane")
	d.line("    role: control-plane")
	d.machines(prefix+"cp-*", m.ControlPlanes, true)
	d.line("  - name: workers")
	d.machines(prefix+"w-*", m.Workers, false)

	d.line("# The login that `up` gives the new VMs. By default it is the user and the key that plain `ssh` would use.")
	d.line("# ssh: {user: ubuntu, identityFile: id_ed25519}")
	d.zones()
	d.footer(name)
	return d.String(), d.findings
}

// namePrefix keeps the new VMs from sharing a host name with another cluster's, by which the cloud provider would mistake them.
func namePrefix(cluster string, taken []string) string {
	if !slices.ContainsFunc(taken, func(name string) bool { return slices.Contains([]string{"cp-", "w-"}, strings.ToLower(stemOf(name))) }) {
		return ""
	}
	const longest = 63 - len("-cp-5000")
	return strings.TrimRight(cluster[:min(len(cluster), longest)], "-") + "-"
}

func (d *machinesDraft) controlPlane() {
	d.line("controlPlane:")
	switch endpoint := d.request.Endpoint; {
	case d.chosen.endpoint.IsValid():
		d.line("  # The last free address of the range, which no VM will get. It can never change.")
		d.line("  endpoint: %s", toyaml.Scalar(netip.AddrPortFrom(d.chosen.endpoint, 6443).String()))
		d.line("  kubeVIP: true")
	case d.request.endpointAddress().IsValid():
		d.line("  endpoint: %s", toyaml.Scalar(endpoint))
		d.line("  # Remove this if a load balancer has that address.")
		d.line("  kubeVIP: true")
	case endpoint != "":
		d.line("  # This name must lead to the control planes, as through a load balancer, before `up` can finish.")
		d.line("  endpoint: %s", toyaml.Scalar(endpoint))
	default:
		d.needed("  ", "controlPlane.endpoint", "a free address of the VMs' subnet, outside of DHCP's range; or give --endpoint")
		d.line(`  endpoint: ""`)
		d.line("  kubeVIP: true")
	}
}

// network keeps the subnets of pods and services clear of every address that the request names.
func (d *machinesDraft) network() {
	subnet, endpoint := d.request.subnet(), d.request.endpointAddress()
	server, _ := netip.ParseAddr(d.request.server.Server)
	taken := []netip.Prefix{subnet}
	for _, address := range append([]netip.Addr{endpoint, server}, d.request.nic.DNS...) {
		taken = append(taken, netip.PrefixFrom(address, address.BitLen()))
	}
	pods, services := ipv4PodSubnets, []string{"10.96.0.0/12", "172.29.0.0/16", "100.71.0.0/16"}
	if cmp.Or(subnet.Addr(), endpoint).Is6() {
		pods, services = ipv6PodSubnets, []string{"fd00:10:96::/112", "fd44:10:96::/112"}
	}

	d.line("network:")
	if subnet.IsValid() {
		d.line("  nodeSubnets: %s", list([]string{subnet.String()}))
	}
	d.podNetwork(freeSubnet(taken, pods))
	d.line("  serviceSubnets: %s", list([]string{freeSubnet(taken, services)}))
}

func (d *machinesDraft) machines(glob string, count int, controlPlane bool) {
	d.line("    vms: %s", list([]string{glob}))
	d.line("    machines:")
	d.line("      count: %d", count)
	d.line("      template: %s", toyaml.Scalar(d.request.Template))
	d.line("      cpus: %d", max(d.template.CPUs, leastCPUs))
	d.line("      memory: %s", size(max(d.template.MemoryMB, leastMemoryMB)))
	if d.growsDisk() {
		d.line("      disk: %s", size(leastDiskMB))
	} else {
		d.line("      # The disk is the template's. This key can only make it larger.")
		d.line("      # disk: 80Gi")
	}
	place := d.chosen.placement
	d.line("      placement: [{cluster: %s, datastore: %s}]", toyaml.Scalar(place.Cluster), toyaml.Scalar(place.Datastore))
	d.line("      networks:")
	d.line("        - name: %s", toyaml.Scalar(d.chosen.network))
	d.nic(controlPlane)
}

// growsDisk is true only where the template's disk is known to be small, and the datastore is not known to lack the room.
func (d *machinesDraft) growsDisk() bool {
	disks, free := d.template.DisksMB, d.chosen.freeMB
	if len(disks) == 0 || disks[0] >= leastDiskMB {
		return false
	}
	each := int64(leastDiskMB)
	for _, further := range disks[1:] {
		each += further
	}
	return free == nil || each*int64(d.request.ControlPlanes+d.request.Workers) <= *free
}

// nic writes the addresses. The control planes come first, so what is to be said once is said there.
func (d *machinesDraft) nic(controlPlane bool) {
	const indent = "          "
	nic := d.request.nic
	if nic.Addresses != "" {
		d.line(indent+"addresses: %s", toyaml.Scalar(nic.Addresses))
		d.line(indent+"prefix: %d", nic.Prefix)
	} else if controlPlane {
		d.line(indent + "# DHCP. A control plane must keep its address for good, or etcd and its certificates break:")
		d.line(indent + "# reserve the leases, or add addresses, prefix, gateway and dns.")
	}
	if nic.Gateway.IsValid() {
		d.line(indent+"gateway: %s", toyaml.Scalar(nic.Gateway.String()))
	} else if nic.Addresses != "" && controlPlane {
		d.lacks("--gateway", "the VMs reach nothing outside of their subnet")
	}
	if len(nic.DNS) > 0 {
		d.line(indent+"dns: %s", list(lists.Map(nic.DNS, netip.Addr.String)))
	} else if nic.Addresses != "" && controlPlane {
		d.lacks("--dns", "the VMs have only the name servers that the template sets")
	}
}

// lacks warns of a flag that most networks need. The draft is whole without it.
func (d *machinesDraft) lacks(flag, consequence string) {
	d.findings = append(d.findings, checks.ValueNeeded.Finding(flag, "is not given, so "+consequence,
		"give it, unless the VMs can reach vCenter, their packages and their images without"))
}

func size(megabytes int64) string {
	if megabytes%1024 == 0 {
		return fmt.Sprintf("%dGi", megabytes/1024)
	}
	return fmt.Sprintf("%dMi", megabytes)
}
