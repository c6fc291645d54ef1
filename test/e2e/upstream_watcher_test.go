//go:build e2eupstream

package e2e

import (
	"fmt"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestUpstreamWatcher(t *testing.T) {
	lab.UpstreamPrograms(t)
	f := newFleet(t, newRelease, "cp-1", "w-1")
	f.edit(t, "recoverWatch: true", "csi: {clusterID: lab, storageClasses: [{name: shared, datastore: shared, volumeBindingMode: Immediate}]}")
	u := &upstream{ward: f.ward}

	s := steps{t}
	up := s.run("one up makes a cluster whose watcher can act", func(t *testing.T) {
		f.up(t, "host prepare cp-1", "host prepare w-1", "node init cp-1", "node join w-1")
		f.useKubeconfig(t)
		waitForCSI(t, f.Lab, "cp-1")
		f.waitForMetrics(t, "can_act 1", "leader 1")
	})
	attached := s.run("a volume is attached to the worker", func(t *testing.T) {
		// A volume is bound to the zones that the driver knows when it is made.
		for _, node := range u.Nodes() {
			u.expectPlaced(t, node, lab.Region)
		}
		u.claim(t, movingClaim, "shared")
		u.attach(t, movingClaim, "w-1", u.VCenter)
	}, up)
	rotated := s.run("the password is rotated", func(t *testing.T) {
		f.changePassword(t, `N3w"pa\ss;#é`)
		applyFrom(t, f.Workstation, "--secrets-only")
		waitForCSI(t, f.Lab, "cp-1")
	}, up)
	s.run("the worker is powered off, and the real driver detaches its volume", func(t *testing.T) {
		u.expectDetachedInTime(t, "w-1")
		f.waitForMetrics(t, `events_total{reason="VolumesReleased"} 1`)
		u.attach(t, movingClaim, "cp-1", u.VCenter)
	}, attached, rotated)
}

// expectDetachedInTime powers off the node that has the cluster's only attached volume.
func (u *upstream) expectDetachedInTime(t *testing.T, node string) {
	t.Helper()
	_, disk := u.waitUntilBound(t, movingClaim)
	u.expectFreedInTime(t, node, func() error {
		if holder := u.VCenter.DiskHolder(disk); holder != "" {
			return fmt.Errorf("the disk is on %s", holder)
		}
		listed := u.Workstation.Try(t, "kubectl", "get", "volumeattachments", "-o", "name", "--request-timeout=5s")
		if listed.ExitCode != 0 || listed.Stdout != "" {
			return fmt.Errorf("kubectl has %s", listed)
		}
		return nil
	})
}
