package cli

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPruneKeepsAWorkerUntilItsReplacementIsReady(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1", "w-2")
	s.leave("w-2")
	s.edit(`"w-*"`, "w-2")
	s.before = failing("join", "w-2")
	s.run("", "up --yes --prune").expect(t, exitFindings, "remove-unsafe  w-1\n  stays, since these nodes of cluster.yaml are not Ready: w-2")
	if s.node("w-1").Spec.Unschedulable {
		t.Error("w-1 is cordoned")
	}

	s.before = nil
	s.run("", "up --yes").expect(t, exitFine, "drift  w-1", "up --prune")
	s.run("", "up --yes --prune").expect(t, exitFine, "w-1: is removed")
	s.run("", "plan --exit-code").expect(t, exitFine)
}

func TestPrunePromisesNoRemovalThatNeedsAPersonsWord(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1")
	s.api.Put(t, fmt.Sprintf(upNode, "w-9", "", "42000000-0000-0000-0000-000000000099", "192.0.2.99", newRelease))
	s.editNode("w-9", func(object *corev1.Node) { object.Status.Conditions[0].Status = corev1.ConditionUnknown })
	result := s.run("", "up --yes --prune")
	result.expect(t, exitFindings, "with `kubeadm-vsphere remove w-9`: ", "--vm-deleted")
	if strings.Contains(result.stdout, "remove   w-9") {
		t.Errorf("the plan lists it:\n%s", result.stdout)
	}
}

func TestPruneDoesNotGoByASavedTopology(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1")
	s.run("", "discover --save topology.yaml").expect(t, exitFine)
	s.run("", "up --yes --prune --topology topology.yaml").expect(t, exitWrongInput, "--prune needs vCenter itself")
}
