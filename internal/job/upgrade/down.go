package upgrade

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// DownNodes names the nodes that cannot be upgraded for now: those whose VM the plan shows to be down, and those whose kubelet is silent.
func DownNodes(facts Facts) bootstrap.Findings {
	var findings bootstrap.Findings
	add := func(check checks.Check, name, state string, controlPlane bool) {
		follows := "; it keeps its place, and stays at its release while the others go on"
		if controlPlane {
			follows = "; etcd may lose its quorum while another control plane restarts, and the workers and addons wait for this one"
		}
		findings = append(findings, check.As(bootstrap.SeverityWarning).Finding(name, state+follows,
			"bring it back and upgrade it, or take it out with `kubeadm-vsphere remove "+name+"`"))
	}
	nodes := cmp.Or(facts.Objects, &kube.Snapshot{}).Nodes
	nodeOf := map[string]string{}
	for i := range nodes {
		nodeOf[identity.BoundUUID(&nodes[i])] = nodes[i].Name
	}

	named := map[string]bool{}
	plan := cmp.Or(facts.Plan, &bootstrap.Plan{})
	for _, member := range slices.Concat(plan.Nodes, plan.LeftOut) {
		if member.VM.Down() {
			uuid, _ := bootstrap.ParseProviderID(member.ProviderID)
			name := cmp.Or(nodeOf[uuid], member.Name, member.VM.Name)
			named[name] = true
			check, state := downState(member.VM)
			add(check, name, "its VM "+member.VM.Path+" "+state+" in the topology", member.IsControlPlane())
		}
	}
	for i := range nodes {
		if node := &nodes[i]; !named[node.Name] && kube.ReadyCondition(node).Status == corev1.ConditionUnknown {
			add(checks.NodeNotReady, node.Name, "is down: its kubelet has stopped reporting", kube.IsControlPlane(node))
		}
	}
	return findings
}

func downState(vm *bootstrap.VM) (checks.Check, string) {
	switch {
	case vm.Connection != "" && vm.Connection != bootstrap.Connected:
		return checks.VMUnreachable, "is " + string(vm.Connection)
	case vm.Power != bootstrap.PoweredOn:
		return checks.VMPoweredOff, "is not powered on"
	}
	return checks.ToolsNotRunning, "has no word from VMware Tools"
}
