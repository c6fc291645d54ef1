package doctor

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
)

func (e *exam) checkIdentities() {
	for _, n := range e.nodes {
		if e.checkProviderID(n); !n.explained {
			e.checkScope(n)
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

func (e *exam) checkProviderID(n *node) {
	uuid, ok := bootstrap.ParseProviderID(n.Spec.ProviderID)
	reregister := fmt.Sprintf("a provider ID cannot be edited: drain the node, delete the Node, and restart its kubelet with --provider-id=%s", n.ownProviderID())
	switch {
	case n.Spec.ProviderID == "" && !n.waiting():
		e.blame(n, checks.ProviderIDMissing,
			"run `kubeadm-vsphere migrate`, which gives the kubelet --cloud-provider=external and the Node the provider ID "+n.ownProviderID(),
			"has no provider ID and no taint that asks for one, as when a kubelet registers without --cloud-provider=external; the cloud provider passes it over")
	case n.Spec.ProviderID == "":
	case !ok:
		e.blame(n, checks.ProviderIDWrong, reregister, "its provider ID %q names no vSphere VM", n.Spec.ProviderID)
	case n.misbound():
		e.blame(n, checks.ProviderIDWrong, reregister,
			"is bound to %s, but its kubelet runs on %s; its addresses, zone and deletion follow the wrong VM",
			describe(n.bound, "BIOS UUID "+uuid), describe(n.vm, "systemUUID "+n.Status.NodeInfo.SystemUUID))
	case n.bound != nil && n.bound.UUID != uuid && n.waiting():
		e.blame(n, checks.ProviderIDWrong, reregister,
			"its provider ID has the bytes of VM %s in the guest's order, not vCenter's, so the cloud provider cannot initialise it", n.bound.Path)
	}
}

func describe(m *machine, identity string) string {
	if m == nil {
		return "a VM that was not found (" + identity + ")"
	}
	return "VM " + m.Path + " (" + identity + ")"
}

func (e *exam) checkScope(n *node) {
	const unseen = "was not found, or is not visible to this account"
	switch {
	case n.vm == nil && e.partial:
		return
	case n.vm == nil && (kube.Ready(n.Node) || n.Spec.ProviderID == ""):
		e.blame(n, checks.NodeOutsideScope, "give the account the Read-only role on the VM and its parents, or add the vCenter that has it",
			"its VM, with the systemUUID %q, %s; a cloud provider that cannot see it either deletes the Node as soon as it is NotReady", n.Status.NodeInfo.SystemUUID, unseen)
		return
	case n.vm == nil:
		e.blame(n, checks.ProviderIDWrong, fmt.Sprintf("check with an administrator's account; if the VM is gone, run `kubeadm-vsphere remove %s --vm-deleted`", n.Name),
			"is not Ready, and the VM that its provider ID %s names %s", n.Spec.ProviderID, unseen)
		return
	}
	for _, a := range e.addons() {
		if entry, ok := a.entry(n.vm.inventory.Server); ok && !covers(entry.Datacenters, n.vm.Datacenter) {
			e.blame(n, checks.NodeOutsideScope, fmt.Sprintf("add %s to the datacenters in %s", n.vm.Datacenter, a.file),
				"its VM %s is outside the datacenters that %s searches (%s)", n.vm.Path, a.reader, strings.Join(entry.Datacenters, ", "))
			return
		}
	}
	// A folder that was not found is the cause, and has its own finding.
	if e.declared != nil && !n.vm.inFolders && len(n.vm.inventory.MissingFolders) == 0 {
		e.blame(n, checks.NodeOutsideScope,
			fmt.Sprintf("if it belongs here, move the VM or add its folder to vcenters[].folders; if not, run `kubeadm-vsphere remove %s`", n.Name),
			"runs on VM %s, which is outside the cluster's folders (%s)", n.vm.Path, strings.Join(n.vm.inventory.Folders, ", "))
	}
}

// covers reports whether an addon's list may hold a datacenter. None means all, and a reference could be any.
func covers(datacenters []string, datacenter string) bool {
	return len(datacenters) == 0 || datacenter == "" || slices.ContainsFunc(datacenters, func(written string) bool {
		return strings.HasPrefix(written, "Datacenter:") || strings.HasSuffix(datacenter, path.Join("/", written))
	})
}

// checkGuests finds VMs about which vCenter can tell the cloud provider nothing.
func (e *exam) checkGuests() {
	for _, n := range e.unexplained() {
		switch vm := n.vm; {
		case vm == nil:
		case vm.Connection != "" && vm.Connection != bootstrap.Connected:
			e.blame(n, checks.VMUnreachable, "reconnect its host or datastore", "its VM %s is %s in vCenter, so what is known about it may be stale", vm.Path, vm.Connection)
		case vm.Power != bootstrap.PoweredOn:
			e.blame(n, checks.VMPoweredOff, fmt.Sprintf("power it on, or take it out with `kubeadm-vsphere remove %s`", n.Name), "its VM %s is %s", vm.Path, vm.Power)
		case !vm.ToolsRunning || vm.Hostname == "":
			e.blame(n, checks.ToolsNotRunning, "install open-vm-tools in the guest and start it; annotating the Node then makes the cloud provider try at once",
				"VMware Tools reports nothing for its VM %s, and the cloud provider needs the host name and NICs even with --provider-id and --node-ip", vm.Path)
		case n.Spec.ProviderID == "" && vm.Hostname != n.Name:
			e.blameName(n)
		}
	}
}

// blameName explains a Node that the provider can only look for by a name that its VM does not report.
func (e *exam) blameName(n *node) {
	outcome := "finds none"
	for _, other := range e.machines() {
		if other.Hostname == n.Name {
			outcome = "would take " + other.Path
		}
	}
	e.blame(n, checks.NodeUninitialized,
		fmt.Sprintf(`kubectl patch node %s -p '{"spec":{"providerID":"%s"}}', and give the kubelet the same --provider-id`, n.Name, n.ownProviderID()),
		"has no provider ID, so the cloud provider looks for a guest with exactly the host name %q, and %s: its own VM %s reports %q", n.Name, outcome, n.vm.Path, n.vm.Hostname)
}

// checkInitialised reports the nodes that wait for no reason found so far.
func (e *exam) checkInitialised() {
	if e.provider != nil && e.provider.broken || e.providerAbsent() {
		return
	}
	for _, n := range e.unexplained() {
		if n.waiting() {
			e.blame(n, checks.NodeUninitialized,
				fmt.Sprintf("kubectl annotate --overwrite node %s retry=$(date +%%s) makes the cloud provider try again at once; if the taint stays, read its log with crictl on a control plane", n.Name),
				"still has the taint %s, and nothing that was checked explains it; the cloud provider waits ever longer between tries", kube.TaintUninitialized)
		}
	}
}

// checkService finds nodes that take no pods although nothing on the vSphere side is wrong.
func (e *exam) checkService() {
	for _, n := range e.unexplained() {
		switch ready := kube.ReadyCondition(n.Node); {
		case ready.Status == corev1.ConditionTrue && kube.HasTaint(n.Node, corev1.TaintNodeOutOfService):
			e.blame(n, checks.NodeOutOfService, fmt.Sprintf("run `kubeadm-vsphere recover --undo %s`", n.Name), "is Ready again, and still has the out-of-service taint that keeps pods off it")
		case ready.Status == corev1.ConditionTrue || n.waiting():
		case lacksNetwork(n):
			e.blame(n, checks.NodeNotReady, "install a network addon (CNI), or see why its pod does not run there", "has no pod network: %s", ready.Message)
		default:
			e.blame(n, checks.NodeNotReady, "on the node, read `journalctl -u kubelet` and run `kubeadm-vsphere kubelet explain`",
				"%s", strings.TrimSuffix("is not Ready: "+ready.Message, ": "))
		}
	}
}
