package node

import (
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// CheckAddresses finds planned node IPs that are on no interface that is up.
func (l *Local) CheckAddresses() (findings bootstrap.Findings) {
	interfaces, err := l.Host.Interfaces()
	if err != nil {
		return bootstrap.Findings{checks.NotChecked.Finding(l.Name,
			"the network interfaces cannot be listed: "+err.Error(), "check the node IP with `ip address`")}
	}
	for _, ip := range l.IPs {
		if nic, found := interfaces.Holder(ip); !found {
			findings = append(findings, checks.AddressMissing.Finding(l.Name,
				fmt.Sprintf("is planned with the node IP %s, but this host has %s", ip, interfaces),
				"give the host that address back; if the new one is meant to stay, render again and run `kubeadm-vsphere apply`"))
		} else if !nic.Up {
			findings = append(findings, checks.AddressMissing.Finding(l.Name,
				fmt.Sprintf("has its node IP %s on %s, which is down", ip, nic.Name), "bring that interface up"))
		}
	}
	return findings
}

// CheckLease finds a control plane whose address is leased. vCenter cannot tell: on Linux, VMware Tools reports no address's origin.
func (l *Local) CheckLease() bootstrap.Findings {
	interfaces, _ := l.Host.Interfaces() // CheckAddresses reports the error
	nic, _ := interfaces.Holder(l.IPs[0])
	if !l.IsControlPlane() || !slices.Contains(nic.Leased, l.IPs[0]) {
		return nil
	}
	return bootstrap.Findings{checks.ControlPlaneDHCP.Finding(l.Name,
		fmt.Sprintf("its node IP %s on %s expires unless DHCP or a router renews it; "+
			"etcd and the certificates are bound to it, and stop working if it changes", l.IPs[0], nic.Name),
		"give the VM a static address, or a DHCP reservation")}
}

// CheckTools finds a host without VMware Tools. It looks for the process, since each distribution has its own name for the unit.
func (l *Local) CheckTools() bootstrap.Findings {
	processes, _ := l.Host.ReadDir("/proc")
	for _, process := range processes {
		if name, _ := l.Host.ReadFile("/proc/" + process.Name() + "/comm"); string(name) == "vmtoolsd\n" {
			return nil
		}
	}
	return bootstrap.Findings{checks.ToolsNotRunning.Finding(l.Name,
		"VMware Tools (vmtoolsd) is not running, and the cloud provider needs the host name and NICs that it reports",
		"install open-vm-tools and start it")}
}
