package cli

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

func TestUpChangesOneControlPlaneAtATimeAndStopsAtTheFirstFailure(t *testing.T) {
	s := newUpSite(t, "v1.34.3", "cp-1", "cp-2", "cp-3")
	s.run("", "up --yes").expect(t, exitFine)
	flags := func(lines ...string) []controlplane.Change {
		return []controlplane.Change{{Subject: "kube-apiserver", Lines: lines}}
	}
	s.reports["cp-1"].ControlPlane = &converge.ControlPlaneReport{Changes: flags("add --a=1"), ClusterChanges: flags("add --a=1", "add --c=3")}
	s.reports["cp-2"].ControlPlane = &converge.ControlPlaneReport{Changes: flags("add --a=1", "add --b=2")}
	s.reports["cp-3"].ControlPlane = &converge.ControlPlaneReport{Changes: flags("add --a=1")}
	s.run("", "plan --exit-code").expect(t, exitChanges,
		"control-plane  update   kube-apiserver", " add --a=1\n", "add --b=2 (on cp-2)", "add --c=3 (in kubeadm-config)")
	s.expectRan(t)

	s.before = failing("control-plane apply", "cp-2")
	s.run("", "up --yes").expect(t, exitUnfinished, "cp-2: the change stopped")
	s.expectRan(t, "cp-1 control-plane apply", "cp-2 control-plane apply")

	s.reports["cp-1"].ControlPlane.ClusterFindings = bootstrap.Findings{checks.ChangeUnsupported.Finding("etcd.local.dataDir", "differs", "")}
	s.run("", "up --yes").expect(t, exitFindings, "change-unsupported  etcd.local.dataDir")
	s.expectRan(t)
}

func TestARecordThatIsBehindIsNoChangeAndIsWrittenByUp(t *testing.T) {
	s := newUpSite(t, "v1.34.3", "cp-1", "cp-2")
	s.run("", "up --yes").expect(t, exitFine)
	s.reports["cp-1"].ControlPlane = &converge.ControlPlaneReport{Unrecorded: true}
	s.reports["cp-2"].ControlPlane = &converge.ControlPlaneReport{Unread: "no route"}
	s.run("", "plan --exit-code").expect(t, exitFine, "warning  not-checked  cp-2", "no route")
	s.run("", "up").expect(t, exitFine)
	s.expectRan(t, "cp-1 control-plane apply")
}

func TestApplyDoesNotCallAClusterUpToDateThatOnlyUpCanChange(t *testing.T) {
	s := newUpSite(t, "v1.34.3", "cp-1")
	s.run("", "apply --yes").expect(t, exitFine)
	s.run("", "apply --yes").expect(t, exitFine, "The cluster is up to date.")
	s.edit("dns: {", "apiServer: {certSANs: [api.example], extraArgs: [{name: event-ttl, value: 2h}]}, dns: {")
	s.run("", "apply --yes").expect(t, exitFine, "Made 1 change.", "change-pending") // the files of nodes that join
	s.run("", "apply --yes").expect(t, exitFine,
		"The addons, labels and taints are up to date.", "change-pending  kube-apiserver", "add --event-ttl=2h", "change-pending  certSANs")
}
