package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// provider135 has the stand-in act as 1.35 does, which looks for a Ready Node's VM only once.
const provider135 = "images: {cloud-provider-vsphere: registry.k8s.io/cloud-pv-vsphere/cloud-provider-vsphere:v1.35.1}"

// providerPodOn returns the name of the cloud provider's pod on a control plane.
func providerPodOn(t testing.TB, l *lab.Lab, node string) string {
	t.Helper()
	return l.Kubectl(t, "-n", "kube-system", "get", "pods", "--selector=name=vsphere-cloud-controller-manager",
		"--field-selector=spec.nodeName="+node, "-o", "jsonpath={.items[*].metadata.name}")
}

// providerLeader returns the name of the pod that holds the cloud provider's Lease, or nothing.
func providerLeader(t testing.TB, l *lab.Lab) string {
	t.Helper()
	holder := l.Kubectl(t, "-n", "kube-system", "get", "lease", "cloud-controller-manager", "-o", "jsonpath={.spec.holderIdentity}")
	node, _, _ := strings.Cut(holder, "_")
	return providerPodOn(t, l, node)
}

func (c controlPlanes) joinWithLateTools(t *testing.T) {
	third := c.Boot(t, "cp-3", newRelease)
	renderOnto(t, c.Lab, newRelease, upgradePools, withCSI, provider135)
	applyFrom(t, c.Workstation)
	c.Kubectl(t, "-n", "kube-system", "rollout", "status", "daemonset/vsphere-cloud-controller-manager", "--timeout="+lab.Patience.String())

	fatalIf(t, c.VCenter.UpdateVM(third.Path, func(vm *vcsim.VM) { vm.NoTools = true }))
	ticket := newTicket(t, c.Node(t, "cp-1").Machine, "--control-plane")
	runOnNode(t, third.Machine, 0, ticket.args("join", "--bundle", "bundle", "--skip-phases", "verify")...)
	c.WaitForNode(t, "cp-3", "is Ready, and still waits for the provider", func(node *corev1.Node) error {
		if taints := fmt.Sprint(node.Spec.Taints); strings.Contains(taints, corev1.TaintNodeNotReady) ||
			!strings.Contains(taints, lab.UninitializedTaint) {
			return fmt.Errorf("its taints are %s", taints)
		}
		return nil
	})

	// This leader has initialised no Node yet, so nothing in its log outdates the errors of its start.
	lab.Eventually(t, "the provider has logged a healthy start's errors, and has given up on cp-3", func() error {
		log := c.Workstation.Try(t, "kubectl", "-n", "kube-system", "logs", providerLeader(t, c.Lab))
		for _, text := range []string{
			"ReadNsxtConfig failed", "ReadRouteConfig failed", "Failed to start service controller", "incorrect user name or password",
			third.ProviderID() + " in nodeUUIDMap",
		} {
			if !strings.Contains(log.Stdout, text) {
				return errors.New("its log lacks " + text + ": " + log.String())
			}
		}
		return nil
	})
	outcome := runOnNode(t, third.Machine, 1, "join", "phase", "verify", "--bundle", "bundle", "--timeout", "10s")
	said := fmt.Sprint(outcome.Findings)
	for _, text := range []string{
		"node-uninitialized", "its pod " + providerLeader(t, c.Lab) + " logs: ", "VM Guest hostname is empty", "after the mending restart it",
	} {
		if !strings.Contains(said, text) {
			t.Errorf("nothing says %q: %s", text, said)
		}
	}
}

func (c controlPlanes) finishJoin(t *testing.T) {
	third, leader := c.Node(t, "cp-3"), providerLeader(t, c.Lab)
	fatalIf(t, c.VCenter.UpdateVM(third.Path, func(vm *vcsim.VM) { vm.NoTools = false }))

	outcome := runOnNode(t, third.Machine, 0, "join", "--bundle", "bundle")
	const restart = "restarting the cloud provider's pod "
	if !outcome.Verified || strings.Count(outcome.log, restart) != 1 || !strings.Contains(outcome.log, restart+leader) {
		t.Errorf("join should restart the leader %s, and no other pod: %+v", leader, outcome)
	}
	expectOwnIdentity(t, c.Lab, third)
}
