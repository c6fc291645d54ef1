package join

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

func TestAnUnlistedVMAppliesTheClustersSubnetsToItsOwnNICs(t *testing.T) {
	plan := nodetest.DualStack(t, func(c *bootstrap.Cluster) {
		c.Network.NodeSubnets = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/64")}
	})
	storage, bridge := nodetest.NIC("eth0", "a", "198.51.100.77/24"), nodetest.NIC("docker0", "c", "192.0.2.1/24")
	cluster := nodetest.NIC("eth1", "b", "192.0.2.77/24", "fe80::1/64", "2001:db8::77/64")

	for when, test := range map[string]struct {
		serial, hostname, pool string
		second                 host.Interface
		want                   string
	}{
		"one address of each family": {
			nodetest.SerialOf + "99",
			"Edge-1",
			"workers",
			cluster,
			"edge-1 192.0.2.77,2001:db8::77 vsphere://42010203-0405-0607-0809-0a0b0c0d0e99",
		},
		"two that would do": {
			nodetest.SerialOf + "99",
			"edge-1",
			"workers",
			nodetest.NIC("eth1", "b", "192.0.2.77/24", "192.0.2.78/24", "2001:db8::77/64"),
			"address-ambiguous",
		},
		"a family is missing": {
			nodetest.SerialOf + "99", "edge-1", "workers", nodetest.NIC("eth1", "b", "192.0.2.77/24"), "address-missing",
		},
		"a planned VM's name": {nodetest.SerialOf + "99", "w-1", "workers", cluster, "node-name-taken"},
		"no pool":             {nodetest.SerialOf + "99", "edge-1", "", cluster, "wrong input…control-plane, workers"},
		"no sure byte order":  {"CZ1234", "edge-1", "workers", cluster, "vm-unknown…byte order"},
	} {
		h, machine := hosttest.New(t, map[string]string{
			nodetest.SerialFile: test.serial, nodetest.UUIDFile: "03020142-0504-0706-0809-0a0b0c0d0e99", "/proc/sys/kernel/hostname": test.hostname,
			"/sys/class/net/eth0/device/vendor": "", "/sys/class/net/eth1/device/vendor": "",
		})
		machine.NICs = []host.Interface{storage, test.second, bridge}
		self, err := PlanUnlistedVM(h, plan, test.pool, "")
		got := nodetest.Outcome(err)
		if err == nil {
			got = fmt.Sprint(self.Name, " ", self.NodeIP(), " ", self.ProviderID)
		}
		nodetest.Expect(t, when, got, test.want)
	}
}
