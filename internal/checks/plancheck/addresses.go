package plancheck

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

func addressDuplicates(plan *bootstrap.Plan) bootstrap.Findings {
	holders := map[netip.Addr][]string{}
	for _, node := range members(plan) {
		for _, ip := range node.IPs {
			holders[ip] = append(holders[ip], node.VM.Name)
		}
	}
	var findings bootstrap.Findings
	for _, node := range members(plan) {
		for _, ip := range node.IPs {
			if len(holders[ip]) > 1 {
				findings = append(findings, checks.AddressDuplicate.Finding(node.VM.Name,
					fmt.Sprintf("%s would be the node IP of %d VMs: %s", ip, len(holders[ip]), term.List(holders[ip])),
					"give each VM its own address; clones that share /etc/machine-id get the same DHCP lease"))
				delete(holders, ip)
			}
		}
	}
	return findings
}

// addressesInUse finds a node's IP on a VM that is no node. On another port group the same address may do no harm.
func addressesInUse(plan *bootstrap.Plan) bootstrap.Findings {
	isMember := map[*bootstrap.VM]bool{}
	for _, node := range members(plan) {
		isMember[node.VM] = true
	}
	holders := map[bootstrap.NetworkAddress][]string{}
	for _, vm := range realVMs(plan) {
		if isMember[vm] || vm.Power != bootstrap.PoweredOn {
			continue
		}
		for _, held := range vm.NetworkAddresses() {
			holders[held] = append(holders[held], vm.Path)
		}
	}
	var findings bootstrap.Findings
	for _, node := range members(plan) {
		for _, held := range node.VM.NetworkAddresses() {
			if len(holders[held]) > 0 && slices.Contains(node.IPs, held.IP) {
				findings = append(findings, checks.AddressInUse.Finding(node.VM.Name,
					fmt.Sprintf("its node IP %s is also held by %s on the port group %s, so traffic for the node may go there",
						held.IP, term.List(holders[held]), held.Network),
					"power that VM off, or give each its own address; clones that share /etc/machine-id get the same DHCP lease, "+
						"so empty that file in the clone and restart it"))
			}
		}
	}
	return findings
}

func addressesDisagree(plan *bootstrap.Plan) bootstrap.Findings {
	var findings bootstrap.Findings
	choose := plan.Rules.Chooser()
	for _, node := range plan.Nodes {
		if node.VM.Down() || len(node.VM.NICs) == 0 {
			continue // pinned or kept while the guest reports nothing, which another check raises
		}
		if chosen, _ := choose(node.VM); !slices.Equal(chosen, node.IPs) {
			findings = append(findings, checks.AddressDisagrees.Finding(node.VM.Name,
				fmt.Sprintf("its node IP is %s, but the cloud provider would choose %v and leave the Node uninitialised", node.NodeIP(), chosen),
				"set network.nodeSubnets so that it holds one address of each VM; an address that is pinned for one VM must not be on another"))
		}
	}
	return findings
}

func subnetOverlaps(plan *bootstrap.Plan) bootstrap.Findings {
	var findings bootstrap.Findings
	network := plan.Cluster.Network
	for _, pods := range network.PodSubnets {
		for _, services := range network.Services() {
			if pods.Overlaps(services) {
				findings = append(findings, checks.SubnetOverlap.Finding("network.podSubnets",
					fmt.Sprintf("the pod subnet %s overlaps the service subnet %s", pods, services), "move one of them"))
			}
		}
		findings = append(findings, overlappingAddresses(plan, "network.podSubnets", "pod", pods)...)
	}
	for _, services := range network.Services() {
		findings = append(findings, overlappingAddresses(plan, "network.serviceSubnets", "service", services)...)
	}
	return findings
}

// overlappingAddresses names what the cluster could no longer reach, because it routes that subnet itself.
func overlappingAddresses(plan *bootstrap.Plan, setting, kind string, subnet netip.Prefix) bootstrap.Findings {
	var inside []string
	note := func(address netip.Addr, owner string) {
		if subnet.Contains(address) {
			inside = append(inside, fmt.Sprintf("%s (%s)", address, owner))
		}
	}
	note(plan.Cluster.ControlPlane.Address(), "the API endpoint")
	for _, vcenter := range plan.Cluster.VCenters {
		server, _ := netip.ParseAddr(vcenter.Server)
		note(server, "vCenter")
		note(vcenter.Address, "vCenter")
	}
	for _, node := range members(plan) {
		for _, ip := range node.IPs {
			note(ip, node.VM.Name)
		}
	}
	fix := fmt.Sprintf("set %s in cluster.yaml to a range that the site does not use", setting)
	if len(inside) > 0 {
		return bootstrap.Findings{checks.SubnetOverlap.Finding(setting,
			fmt.Sprintf("the %s subnet %s holds %s", kind, subnet, term.List(inside)), fix)}
	}
	for _, node := range members(plan) {
		links := onLink(node.VM)
		if i := slices.IndexFunc(links, subnet.Overlaps); i >= 0 {
			return bootstrap.Findings{checks.SubnetOverlap.As(bootstrap.SeverityWarning).Finding(setting,
				fmt.Sprintf("the %s subnet %s overlaps %s, a network of %s; machines in both may be out of the nodes' reach",
					kind, subnet, links[i], node.VM.Name), fix)}
		}
	}
	return nil
}

// onLink lists the subnets of a VM's virtual NICs, as far as VMware Tools reports their length.
func onLink(vm *bootstrap.VM) []netip.Prefix {
	var subnets []netip.Prefix
	for _, nic := range vm.NICs {
		for _, address := range nic.Addresses {
			if nic.Virtual && address.IP.IsGlobalUnicast() && !address.Subnet().IsSingleIP() {
				subnets = append(subnets, address.Subnet())
			}
		}
	}
	return subnets
}

func endpointOffLink(plan *bootstrap.Plan) bootstrap.Findings {
	if !plan.Cluster.ControlPlane.KubeVIP {
		return nil
	}
	endpoint := plan.Cluster.ControlPlane.Address()
	var elsewhere []string
	for _, node := range plan.ControlPlanes() {
		for _, ip := range node.IPs {
			address, _ := AddressOf(node.VM, ip)
			if subnet := address.Subnet(); ip.Is4() == endpoint.Is4() && subnet.IsValid() && !subnet.IsSingleIP() && !subnet.Contains(endpoint) {
				elsewhere = append(elsewhere, fmt.Sprintf("%s (%s)", node.VM.Name, subnet))
			}
		}
	}
	if len(elsewhere) == 0 {
		return nil
	}
	return bootstrap.Findings{checks.EndpointOffLink.Finding("controlPlane.endpoint",
		fmt.Sprintf("kube-vip announces %s on the link of a control plane's node IP, and it is outside the subnet of %s",
			endpoint, term.List(elsewhere)),
		"choose a free address in the subnet that all control planes share, or use a load balancer in place of kubeVIP")}
}

func endpointInUse(plan *bootstrap.Plan) bootstrap.Findings {
	if !plan.Cluster.ControlPlane.KubeVIP {
		return nil
	}
	endpoint := plan.Cluster.ControlPlane.Address()
	// kube-vip may have put the address on a control plane, unless it is that VM's node IP.
	mayHold := map[*bootstrap.VM]bool{}
	for _, node := range members(plan) {
		mayHold[node.VM] = node.IsControlPlane() && !slices.Contains(node.IPs, endpoint)
	}
	var findings bootstrap.Findings
	for _, vm := range realVMs(plan) {
		if _, holds := AddressOf(vm, endpoint); holds && vm.Power != bootstrap.PoweredOff && !mayHold[vm] {
			findings = append(findings, checks.EndpointInUse.Finding(vm.Name,
				fmt.Sprintf("%s holds the endpoint's address %s, which kube-vip must be free to move between control planes", vm.Path, endpoint),
				"set controlPlane.endpoint to an address that no machine has and no DHCP server hands out"))
		}
	}
	return findings
}

// AddressOf finds an address on the virtual NICs of a VM.
func AddressOf(vm *bootstrap.VM, ip netip.Addr) (bootstrap.Address, bool) {
	for _, nic := range vm.NICs {
		if i := slices.IndexFunc(nic.Addresses, func(a bootstrap.Address) bool { return a.IP == ip }); i >= 0 && nic.Virtual {
			return nic.Addresses[i], true
		}
	}
	return bootstrap.Address{}, false
}

func controlPlaneDHCP(node bootstrap.Node) bootstrap.Findings {
	if address, _ := AddressOf(node.VM, node.IPs[0]); !address.DHCP {
		return nil
	}
	return bootstrap.Findings{checks.ControlPlaneDHCP.Finding(node.VM.Name,
		fmt.Sprintf("its node IP %s comes from DHCP; etcd and the certificates are bound to it, and stop working if it changes", node.IPs[0]),
		"give the VM a static address, or a DHCP reservation")}
}
