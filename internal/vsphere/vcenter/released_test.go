package vcenter

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// These are as released versions store them on a VM. Add to them, and never edit one.
const (
	releasedID   = "50000000-0000-4000-8000-000000000001"
	releasedMark = `{"version":1,"cluster":"prod","endpoint":"192.0.2.100:6443","instanceUUID":"50000000-0000-4000-8000-000000000001",` +
		`"template":"library:images/ubuntu","cpus":6,"memoryMB":16384,"diskMB":81920,` +
		`"placement":{"cluster":"/dc1/host/east","datastore":"fast","resourcePool":"k8s","host":"esx-b"},` +
		`"nics":[{"network":"k8s","address":"192.0.2.21/24","gateway":"192.0.2.1","dns":["192.0.2.2"]},{"network":"storage"}],` +
		`"diskKeys":[2000],"disks":["2000:6000c2900102030405060708090a0b0c"],` +
		`"hostKey":"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"}`
	releasedClaim = "kubeadm-vsphere claim v1: w-1 of the cluster prod at 192.0.2.100:6443, instance UUID 50000000-0000-4000-8000-000000000001"
)

func releasedCluster() *bootstrap.Cluster {
	return &bootstrap.Cluster{Name: "prod", ControlPlane: bootstrap.ControlPlane{Endpoint: "192.0.2.100:6443"}}
}

func TestAReleasedMarkIsReadWhole(t *testing.T) {
	vm := &bootstrap.VM{InstanceUUID: releasedID, Mark: parseMark(releasedMark)}
	if !releasedCluster().Made(vm) {
		t.Fatalf("the mark %+v does not count", vm.Mark)
	}
	if got := formatMark(*vm.Mark); got != releasedMark {
		t.Errorf("it is written back as %s", got)
	}
}

func TestAReleasedClaimIsRead(t *testing.T) {
	if got := claimedUUID(releasedCluster(), &bootstrap.VM{Name: "w-1"}, releasedClaim); got != releasedID {
		t.Errorf("got %q, want %s", got, releasedID)
	}
}
