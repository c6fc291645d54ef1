//go:build e2eupstream

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// addVCenter gives the cluster the shape of examples/two-vcenters, where each vCenter has an authority of its own.
func (u *upstream) addVCenter(t *testing.T) {
	worker := u.boot(t, "w-1")
	second := u.MoveToSecondVCenter(u.scenario, worker)
	second.SetPassword(vcsim.User, u.password)
	u.Workstation.WriteFile(t, "first-ca.pem", string(u.VCenter.CA()))
	u.Workstation.WriteFile(t, "second-ca.pem", string(second.CA()))
	// The second vCenter has a datastore called shared too.
	u.render(t, strings.Replace(upstreamSettings, "datastore: shared", "datastore: /dc1/datastore/shared", 1), fmt.Sprintf(`
vcenters:
  - {server: %q, folders: [%q], caFile: first-ca.pem}
  - {server: %q, folders: [%q], caFile: second-ca.pem}`, lab.VCenterName, lab.Folder, second.HostPort, second.Folder))
	t.Log(applyFrom(t, u.Workstation))

	worker.Sh(t, u.Workstation.Run(t, "kubeadm-vsphere", "token"))
	u.waitForAddons(t)
	u.expectPlaced(t, worker, second.Region)
	u.claim(t, "in-second-vcenter", "standard")
	u.attach(t, "in-second-vcenter", worker.Name, second.Server)
	u.attach(t, movingClaim, u.controlPlanes()[1], u.VCenter)
	u.expectDoctorFinds(t, "control-plane-even")
}

// restartSyncer ends the leading syncer again and again. A new leader connects to one of the vCenters, chosen at random, with
// the system's authorities alone. Where those lack that vCenter's, about every second start fails.
func (u *upstream) restartSyncer(t *testing.T) {
	const starts, started = 4, "Starting Cns Operator"
	logged := func(text string) (lines []logLine) {
		for _, node := range u.Nodes() {
			lines = append(lines, keptLines(t, node, []string{"vsphere-syncer"}, text)...)
		}
		return lines
	}
	for range starts {
		before := len(logged(started))
		u.stopLeadingSyncer(t)
		lab.Eventually(t, "a syncer leads again", func() error {
			if len(logged(started)) == before {
				return fmt.Errorf("no log has another %q", started)
			}
			return nil
		})
	}
	// This race is the driver's own: it looks for the nodes' VMs before it has registered every vCenter.
	t.Logf("measured: in all steps, %d of %d new leaders exited for a VM that they did not find",
		len(logged("csiNodeAdd: failed for node")), len(logged("became leader")))
	if distrust := logged("x509"); len(distrust) > 0 {
		t.Errorf("a syncer has not trusted a vCenter:\n%s", distrust)
	}
}

func (u *upstream) stopLeadingSyncer(t *testing.T) {
	t.Helper()
	pod := u.Kubectl(t, "-n", csiNamespace, "get", "lease", "vsphere-syncer", "-o", "jsonpath={.spec.holderIdentity}")
	const place = `jsonpath={.spec.nodeName} {.status.containerStatuses[?(@.name=="vsphere-syncer")].containerID}`
	// The pod's status may still name the container before this one.
	lab.Eventually(t, "the syncer of "+pod+" is stopped", func() error {
		node, container, _ := strings.Cut(u.Kubectl(t, "-n", csiNamespace, "get", "pod", pod, "-o", place), " containerd://")
		if result := u.Node(t, node).Try(t, "ctr", "--namespace=k8s.io", "task", "kill", "--signal=KILL", container); result.ExitCode != 0 {
			return errors.New(result.String())
		}
		return nil
	})
}
