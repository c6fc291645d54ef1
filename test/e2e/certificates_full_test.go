//go:build e2efull

package e2e

import (
	"maps"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestCertificatesOfThreeControlPlanesAreRenewed(t *testing.T) {
	t.Parallel()
	names := []string{"cp-1", "cp-2", "cp-3"}
	f := newFleet(t, newRelease, names...)
	f.edit(t, "controlPlane: {endpoint: "+virtualIP+", kubeVIP: true}")
	// kube-vip's image is a stand-in, which only runs.
	holdAddress := func(t *testing.T) { f.Node(t, "cp-1").Run(t, "ip", "address", "add", virtualIP+"/32", "dev", "eth1") }
	renewals := []string{"certificate renew cp-1", "certificate renew cp-2", "certificate renew cp-3"}
	const certificates = 16 + 15 + 15 // only the first has a super-admin.conf
	s := steps{t}
	up := s.run("the cluster starts", func(t *testing.T) {
		holdAddress(t)
		fatalIf(t, f.converge(t, "up", "--yes").is(nil))
		f.useKubeconfig(t)
	})
	s.run("an external CA is refused, and nothing is changed", func(t *testing.T) {
		node := f.Node(t, "cp-2")
		node.Run(t, "mv", "/etc/kubernetes/pki/ca.key", "/root/")
		defer node.Run(t, "mv", "/root/ca.key", "/etc/kubernetes/pki/")
		before := f.fingerprints(t)
		errorIf(t, f.ask(t, "certs", "renew", "--yes").is([]string{"certificate-not-renewable cp-2"}, "the CA is external"))
		if !maps.Equal(before, f.fingerprints(t)) {
			t.Error("a node was changed")
		}
	}, up)
	s.run("all have expired, and the machines have restarted", func(t *testing.T) {
		uids := f.nodeUIDs(t)
		for _, node := range f.Nodes() {
			f.redate(t, node, -day)
		}
		for _, node := range f.Nodes() {
			node.PowerOff(t)
			node.PowerOn(t)
		}
		holdAddress(t)
		c := f.converge(t, "certs", "renew", "--yes")
		fatalIf(t, c.is(nil), c.lists(renewals...))
		f.expectReady(t, names...)
		if now := f.nodeUIDs(t); now != uids || !c.Verified {
			t.Errorf("the Nodes were %s, and are %s; verified is %t", uids, now, c.Verified)
		}
		f.expectFreshCertificates(t, certificates)
		lab.Eventually(t, "the cluster is healthy", func() error { return f.ask(t, "status").is(nil, `"healthy": true`) })
	}, up)
	s.run("up renews those of one control plane before they expire, as a trial", func(t *testing.T) {
		f.redate(t, f.Node(t, "cp-2"), 20*day)
		errorIf(t, f.ask(t, "certs").is(nil, "cluster-certificate-expiring", "in 19 days"))
		f.up(t, "certificate renew cp-2")
		trials := f.Node(t, "cp-2").Sh(t, "grep -l kubeadm-vsphere.dev/trial /etc/kubernetes/manifests/* | wc -l")
		if trials != "5\n" || f.Kubectl(t, "-n", "kube-system", "get", "lease", "kubeadm-vsphere-upgrade", "--ignore-not-found") != "" {
			t.Errorf("the lock is still held, or not all pods were restarted: %s", trials)
		}
		f.expectFreshCertificates(t, certificates)
		f.expectNothingToDo(t)
	}, up)
}

func TestARenewalOfCertificatesOutlastsAPowerCut(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newRelease, "cp-1", "w-1", "w-2")
	s := steps{t}
	up := s.run("the cluster starts", f.firstUp)
	s.run("a worker alone is locked out, and up brings it back", func(t *testing.T) {
		f.redate(t, f.Node(t, "w-2"), -day)
		f.Node(t, "w-2").Run(t, "systemctl", "restart", "kubelet")
		f.Workstation.Run(t, "kubectl", "wait", "node/w-2", "--for=condition=Ready=Unknown", "--timeout="+lab.Patience.String())
		f.up(t, "certificate renew w-2")
		f.expectReady(t, "cp-1", "w-1", "w-2")
	}, up)
	s.run("a control plane loses power in the renewal of expired ones", func(t *testing.T) {
		node := f.Node(t, "cp-1")
		f.redate(t, node, -day)
		f.killUpAt(t, "cp-1: host certs renew: Renew them")
		lab.Eventually(t, "the renewal has begun", func() error { return exists(t, node, "/var/lib/kubeadm-vsphere/certificates.json") })
		node.PowerOff(t)
		node.PowerOn(t)
		errorIf(t, f.up(t, "certificate renew cp-1").is(nil, "resumed"))
		f.expectReady(t, "cp-1", "w-1", "w-2")
		f.expectFreshCertificates(t, 16+3+3)
		f.expectNothingToDo(t)
	}, up)
}
