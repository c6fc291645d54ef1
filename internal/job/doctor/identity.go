package doctor

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func (d *diagnosis) checkIdentities() {
	for _, n := range d.nodes {
		d.checkProviderID(n)
		if !n.explained {
			d.checkScope(n)
		}
	}
}

// ownProviderID is what the kubelet's --provider-id should be.
func (n *node) ownProviderID() string {
	if n.vm == nil {
		return bootstrap.ProviderID("BIOS-UUID")
	}
	return bootstrap.ProviderID(n.vm.UUID)
}

func (d *diagnosis) checkProviderID(n *node) {
	uuid := identity.BoundUUID(n.Node)
	reregister := fmt.Sprintf("a provider ID cannot be edited: drain the node, delete the Node, "+
		"and restart its kubelet with --provider-id=%s", n.ownProviderID())
	switch {
	case n.Spec.ProviderID == "" && !n.waiting():
		d.reportCause(n, checks.ProviderIDMissing.Finding(n.Name,
			"has no provider ID and no taint that asks for one, as when a kubelet registers without --cloud-provider=external; "+
				"the cloud provider passes it over",
			"run `kubeadm-vsphere migrate`, which gives the kubelet --cloud-provider=external and the Node the provider ID "+n.ownProviderID()))
	case n.Spec.ProviderID == "":
	case uuid == "":
		d.reportCause(n, checks.ProviderIDWrong.Finding(n.Name,
			fmt.Sprintf("its provider ID %q names no vSphere VM", n.Spec.ProviderID),
			reregister))
	case identity.Misbound(n.Node):
		d.reportCause(n, checks.ProviderIDWrong.Finding(n.Name,
			fmt.Sprintf("is bound to %s, but its kubelet runs on %s; its addresses, zone and deletion follow the wrong VM",
				describe(n.bound, "BIOS UUID "+uuid), describe(n.vm, "systemUUID "+n.Status.NodeInfo.SystemUUID)),
			reregister))
	case n.bound != nil && n.bound.UUID != uuid && n.waiting():
		d.reportCause(n, checks.ProviderIDWrong.Finding(n.Name,
			fmt.Sprintf("its provider ID has the bytes of VM %s in the guest's order, not vCenter's, "+
				"so the cloud provider cannot initialise it", n.bound.Path),
			reregister))
	}
}

func describe(m *machine, uuid string) string {
	if m == nil {
		return "a VM that was not found (" + uuid + ")"
	}
	return "VM " + m.Path + " (" + uuid + ")"
}

func (d *diagnosis) checkScope(n *node) {
	const unseen = "was not found, or is not visible to this account"
	switch {
	case n.vm == nil && d.partial:
		return
	case n.vm == nil && (kube.Ready(n.Node) || n.Spec.ProviderID == ""):
		d.reportCause(n, checks.NodeOutsideScope.Finding(n.Name,
			fmt.Sprintf("its VM, with the systemUUID %q, %s; "+
				"a cloud provider that cannot see it either deletes the Node as soon as it is NotReady", n.Status.NodeInfo.SystemUUID, unseen),
			"give the account the Read-only role on the VM and its parents, or add the vCenter that has it"))
		return
	case n.vm == nil:
		d.reportCause(n, checks.ProviderIDWrong.Finding(n.Name,
			fmt.Sprintf("is not Ready, and the VM that its provider ID %s names %s", n.Spec.ProviderID, unseen),
			fmt.Sprintf("check with an administrator's account; if the VM is gone, run `kubeadm-vsphere remove %s --vm-deleted`", n.Name)))
		return
	}
	for _, a := range d.addons() {
		if entry, ok := a.entry(n.vm.inventory.Server); ok && !covers(entry.Datacenters, n.vm.Datacenter) {
			d.reportCause(n, checks.NodeOutsideScope.Finding(n.Name,
				fmt.Sprintf("its VM %s is outside the datacenters that %s searches (%s)", n.vm.Path, a.reader, strings.Join(entry.Datacenters, ", ")),
				fmt.Sprintf("add %s to the datacenters in %s", n.vm.Datacenter, a.file)))
			return
		}
	}
	// A folder that was not found is the cause, and has its own finding.
	if d.declared != nil && !n.vm.inFolders && len(n.vm.inventory.MissingFolders) == 0 {
		d.reportCause(n, checks.NodeOutsideScope.Finding(n.Name,
			fmt.Sprintf("runs on VM %s, which is outside the cluster's folders (%s)", n.vm.Path, strings.Join(n.vm.inventory.Folders, ", ")),
			fmt.Sprintf("if it belongs here, move the VM or add its folder to vcenters[].folders; if not, run `kubeadm-vsphere remove %s`", n.Name)))
	}
}

// covers reports whether an addon's list may hold a datacenter. An empty list means all, and a "Datacenter:" reference may be any.
func covers(datacenters []string, datacenter string) bool {
	return len(datacenters) == 0 || datacenter == "" || slices.ContainsFunc(datacenters, func(written string) bool {
		return strings.HasPrefix(written, "Datacenter:") || strings.HasSuffix(datacenter, path.Join("/", written))
	})
}

// checkGuests finds VMs about which vCenter can tell the cloud provider nothing.
func (d *diagnosis) checkGuests() {
	for _, n := range d.unexplained() {
		switch vm := n.vm; {
		case vm == nil:
		case vm.Connection != "" && vm.Connection != bootstrap.Connected:
			d.reportCause(n, checks.VMUnreachable.Finding(n.Name,
				fmt.Sprintf("its VM %s is %s in vCenter, so what is known about it may be stale", vm.Path, vm.Connection),
				"reconnect its host or datastore"))
		case vm.Power != bootstrap.PoweredOn:
			d.reportCause(n, checks.VMPoweredOff.Finding(n.Name,
				fmt.Sprintf("its VM %s is %s", vm.Path, vm.Power),
				fmt.Sprintf("power it on, or take it out with `kubeadm-vsphere remove %s`", n.Name)))
		case !vm.ToolsRunning || vm.Hostname == "":
			d.reportCause(n, checks.ToolsNotRunning.Finding(n.Name,
				fmt.Sprintf("VMware Tools reports nothing for its VM %s, "+
					"and the cloud provider needs the host name and NICs even with --provider-id and --node-ip", vm.Path),
				"install open-vm-tools in the guest and start it; "+d.retryAdvice()))
		case n.Spec.ProviderID == "" && vm.Hostname != n.Name:
			d.reportHostnameMismatch(n)
		}
	}
}

// retryAdvice says how the cloud provider is made to look at a Node again once the cause is mended.
func (d *diagnosis) retryAdvice() string {
	if d.provider.looksUpOnce() {
		return "if the Node then keeps its taint, restart the cloud provider with " + d.provider.restartCommand()
	}
	return "annotating the Node then makes the cloud provider try at once"
}

// reportHostnameMismatch explains a Node that the provider can only look for by a name that its VM does not report.
func (d *diagnosis) reportHostnameMismatch(n *node) {
	outcome := "finds none"
	if other := d.byHostname[n.Name]; other != nil {
		outcome = "would take " + other.Path
	}
	d.reportCause(n, checks.NodeUninitialized.Finding(n.Name,
		fmt.Sprintf("has no provider ID, so the cloud provider looks for a guest with exactly the host name %q, "+
			"and %s: its own VM %s reports %q", n.Name, outcome, n.vm.Path, n.vm.Hostname),
		fmt.Sprintf(`kubectl patch node %s -p '{"spec":{"providerID":"%s"}}', and give the kubelet the same --provider-id`,
			n.Name, n.ownProviderID())))
}

// checkInitialised reports the nodes that wait for no reason found so far.
func (d *diagnosis) checkInitialised() {
	if d.provider != nil && d.provider.broken || d.providerAbsent() {
		return
	}
	for _, n := range d.unexplained() {
		switch {
		case !n.waiting():
		case d.provider.looksUpOnce() && n.Spec.ProviderID != "" && kube.Ready(n.Node):
			d.reportCause(n, checks.NodeUninitialized.Finding(n.Name,
				fmt.Sprintf("is Ready and still has the taint %s; from v1.35 on, the cloud provider looks for the VM of such a Node only once, "+
					"so a fault at that moment keeps the taint on until the provider restarts", wellknown.TaintUninitialized),
				"restart the cloud provider with "+d.provider.restartCommand()+"; if the taint stays, read its log with crictl on a control plane"))
		default:
			d.reportCause(n, checks.NodeUninitialized.Finding(n.Name,
				fmt.Sprintf("still has the taint %s, and nothing that was checked explains it; "+
					"the cloud provider waits ever longer between tries", wellknown.TaintUninitialized),
				fmt.Sprintf("kubectl annotate --overwrite node %s retry=$(date +%%s) makes the cloud provider try again at once; "+
					"if the taint stays, read its log with crictl on a control plane", n.Name)))
		}
	}
}

// checkMachineIDs finds clones of a template that was booted.
func (d *diagnosis) checkMachineIDs() {
	sharing := map[string][]string{}
	for _, n := range d.nodes {
		id := n.Status.NodeInfo.MachineID
		sharing[id] = append(sharing[id], n.Name)
	}
	for _, n := range d.nodes {
		id := n.Status.NodeInfo.MachineID
		if names := sharing[id]; id != "" && len(names) > 1 && names[0] == n.Name {
			d.add(checks.MachineIDDuplicate.Finding(n.Name,
				fmt.Sprintf("%s have the same /etc/machine-id, as clones of a template that was booted do; "+
					"they may get one DHCP lease, and their overlay interfaces one MAC address", term.List(names)),
				"drain each but one, run `rm -f /etc/machine-id /var/lib/dbus/machine-id && systemd-machine-id-setup` there and reboot, "+
					"which changes an address from DHCP; empty that file in the template"))
		}
	}
}

// checkSchedulable finds nodes that take no pods although nothing on the vSphere side is wrong.
func (d *diagnosis) checkSchedulable() {
	for _, n := range d.unexplained() {
		switch ready := kube.ReadyCondition(n.Node); {
		case ready.Status == corev1.ConditionTrue && kube.HasTaint(n.Node, corev1.TaintNodeOutOfService):
			d.reportCause(n, checks.NodeOutOfService.Finding(n.Name,
				"is Ready again, and still has the out-of-service taint that keeps pods off it",
				fmt.Sprintf("run `kubeadm-vsphere recover --undo %s`", n.Name)))
		case ready.Status == corev1.ConditionTrue || n.waiting():
		case lacksNetwork(n) && n.networkDown:
		case lacksNetwork(n):
			d.reportCause(n, checks.NodeNotReady.Finding(n.Name,
				fmt.Sprintf("has no pod network: %s", ready.Message),
				"install a network addon (CNI), such as with network.plugin in cluster.yaml, or see why its pod does not run there"))
		default:
			fix := "on the node, read `journalctl -u kubelet` and run `kubeadm-vsphere kubelet explain`"
			if n.dead() {
				fix += "; if it does not answer, the guest may hang: see its console in vCenter, and reset the VM"
			}
			d.reportCause(n, checks.NodeNotReady.Finding(n.Name, strings.TrimSuffix("is not Ready: "+ready.Message, ": "), fix))
		}
	}
}
