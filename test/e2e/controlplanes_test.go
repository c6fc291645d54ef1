package e2e

import "testing"

// controlPlanes is a cluster of control planes alone, with csi on. The CSI containers are stand-ins that only run, so the
// steps show what becomes of the driver's pods, and nothing about volumes.
type controlPlanes struct{ ward }

const (
	oldDriverTag, newDriverTag = "v3.6.3", "v3.7.3"
	// Both Kubernetes releases have the same driver, so the old cluster names an earlier one for the upgrade to move.
	oldDriver = "images: {driver: registry.k8s.io/csi-vsphere/driver:" + oldDriverTag + "}"
)

func TestControlPlanesWithCSIAreUpgradedJoinedAndRemoved(t *testing.T) {
	t.Parallel()
	c := controlPlanes{ward{Lab: oldCluster(t, "cp-1", "cp-2")}}
	s := steps{t}
	installed := s.run("apply puts a CSI controller on each control plane", c.installCSI)
	first := s.run("the first is upgraded, and the addons wait", c.upgradeFirst, installed)
	restored := s.run("the second is restored after a failed upgrade", c.restoreSecond, first)
	upgraded := s.run("the second is upgraded, and moves the addons", c.upgradeSecond, restored)
	stuck := s.run("under provider 1.35 a third is told the real cause of its taint", c.joinWithLateTools, upgraded)
	joined := s.run("once that is mended join restarts the provider", c.finishJoin, stuck)
	dead := s.run("a live one is not removed without a quorum to spare", c.refuseWithoutQuorum, joined)
	removed := s.run("the dead one is removed, and then the live one", c.removeBoth, dead)
	s.run("the last one is not removed", c.refuseLast, removed)
}

func (c controlPlanes) installCSI(t *testing.T) {
	renderOnto(t, c.Lab, oldRelease, upgradePools, removedGate, withCSI, oldDriver)
	applyFrom(t, c.Workstation)
	waitForCSI(t, c.Lab, "cp-1", "cp-2")
}
