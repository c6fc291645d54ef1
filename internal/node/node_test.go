package node

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestAVMIsKnownByItsUUIDAndNeverByItsHostName(t *testing.T) {
	plan := dualStack(t)
	for when, test := range map[string]struct{ serial, uuid, flag, want string }{
		"by its serial":            {serial: serialOf + "02", want: "is w-1"},
		"by its system UUID":       {uuid: "42010203-0405-0607-0809-0a0b0c0d0e02", want: "is w-1"},
		"in the other byte order":  {uuid: "03020142-0504-0706-0809-0A0B0C0D0E02", want: "is w-1"},
		"--node agrees":            {serial: serialOf + "02", flag: "w-1", want: "is w-1"},
		"--node without SMBIOS":    {flag: "w-1", want: "is w-1"},
		"--node names another":     {serial: serialOf + "02", flag: "cp-1", want: "node-mismatch cp-1…this VM is w-1"},
		"--node on a replacement":  {serial: serialOf + "99", flag: "w-1", want: "node-mismatch w-1…" + workerID},
		"--node is mistyped":       {flag: "w1", want: "wrong input…w-1"},
		"only the host name fits":  {serial: serialOf + "99", want: "vm-unknown cp-1…0e99) is not among the 2 nodes"},
		"nothing but a host name":  {want: "vm-unknown…--node"},
		"the serial wins the UUID": {serial: serialOf + "02", uuid: "42010203-0405-0607-0809-0a0b0c0d0e01", want: "is w-1"},
	} {
		h, _ := hosttest.New(t, map[string]string{serialFile: test.serial, uuidFile: test.uuid, "/proc/sys/kernel/hostname": "cp-1\n"})
		self, err := Identify(h, plan, test.flag)
		got := outcome(err)
		if err == nil {
			got = "is " + self.Name
		}
		expect(t, when, got, test.want)
		if errors.Is(err, ErrUnlisted) != (when == "only the host name fits") {
			t.Errorf("%s: whether openJoin may take the VM is wrong", when)
		}
	}
}

func TestOnlyRootMayChangeALiveNode(t *testing.T) {
	h, machine := hosttest.New(t, nil)
	machine.Unprivileged = true
	expect(t, "for real", outcome(NeedRoot(h)), "not-root")
	h.Gate.DryRun = true
	expect(t, "in a dry run", outcome(NeedRoot(h)), "")
}

func TestAnUnlistedVMAppliesTheClustersSubnetsToItsOwnNICs(t *testing.T) {
	plan := dualStack(t, func(c *bootstrap.Cluster) {
		c.Network.NodeSubnets = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/64")}
	})
	storage, bridge := nic("eth0", "a", "198.51.100.77/24"), nic("docker0", "c", "192.0.2.1/24")
	cluster := nic("eth1", "b", "192.0.2.77/24", "fe80::1/64", "2001:db8::77/64")

	for when, test := range map[string]struct {
		serial, hostname, pool string
		second                 host.Interface
		want                   string
	}{
		"one address of each family": {serialOf + "99", "Edge-1", "workers", cluster, "edge-1 192.0.2.77,2001:db8::77 vsphere://42010203-0405-0607-0809-0a0b0c0d0e99"},
		"two that would do":          {serialOf + "99", "edge-1", "workers", nic("eth1", "b", "192.0.2.77/24", "192.0.2.78/24", "2001:db8::77/64"), "address-ambiguous"},
		"a family is missing":        {serialOf + "99", "edge-1", "workers", nic("eth1", "b", "192.0.2.77/24"), "address-missing"},
		"a planned VM's name":        {serialOf + "99", "w-1", "workers", cluster, "node-name-taken"},
		"no pool":                    {serialOf + "99", "edge-1", "", cluster, "wrong input…control-plane, workers"},
		"no sure byte order":         {"CZ1234", "edge-1", "workers", cluster, "vm-unknown…byte order"},
	} {
		h, machine := hosttest.New(t, map[string]string{
			serialFile: test.serial, uuidFile: "03020142-0504-0706-0809-0a0b0c0d0e99", "/proc/sys/kernel/hostname": test.hostname,
			"/sys/class/net/eth0/device/vendor": "", "/sys/class/net/eth1/device/vendor": "",
		})
		machine.NICs = []host.Interface{storage, test.second, bridge}
		self, err := Volunteer(h, plan, test.pool, "")
		got := outcome(err)
		if err == nil {
			got = fmt.Sprint(self.Name, " ", self.NodeIP(), " ", self.ProviderID)
		}
		expect(t, when, got, test.want)
	}
}
