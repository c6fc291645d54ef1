package cli

import "testing"

func TestUpRestartsTheUnitsThatRunAnOlderBuild(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1")
	s.reports["w-1"].OutdatedUnits = []string{"kubeadm-vsphere-agent.service"}
	s.run("", "plan").expect(t, exitFine, "node     update   w-1", "restart kubeadm-vsphere-agent.service")
	s.run("", "up --yes").expect(t, exitFine)
	s.expectRan(t, "w-1 host units")
}
