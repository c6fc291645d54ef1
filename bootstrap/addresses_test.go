package bootstrap_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const (
	twoNICs   = "storage 198.51.100.21/24; k8s 192.0.2.21/24"
	dualStack = `network: {serviceSubnets: ["fd00::/112", 10.96.0.0/12]}`
	ownAPI    = "controlPlane: {endpoint: 192.0.2.21}"
)

// planWorker plans one VM. Lines of cluster.yaml and NICs are separated by semicolons.
func planWorker(t *testing.T, lines, nics string) (*bootstrap.Plan, bootstrap.Findings) {
	t.Helper()
	return bootstrap.NewPlan(cluster(t, strings.Split(lines, "; ")...), topology(vm("w-1", strings.Split(nics, ";")...)))
}

func TestTheNodeIPIsTheOneAddressLeft(t *testing.T) {
	for _, c := range []struct{ name, lines, nics, want string }{
		{"no bridges or link-local addresses", "", "- 172.17.0.1/16; k8s fe80::1/64 169.254.7.7/16 127.0.0.2/8 192.0.2.21/24", "192.0.2.21"},
		{"the other family", "", "k8s 2001:db8::21/64 192.0.2.21/24", "192.0.2.21"},
		{"by subnet", "network: {nodeSubnets: [192.0.2.0/24]}", twoNICs, "192.0.2.21"},
		{"by port group, in any case", "network: {nodeNetwork: K8S}", twoNICs, "192.0.2.21"},
		{"by exclusion", "network: {excludeSubnets: [198.51.100.0/24]}", twoNICs, "192.0.2.21"},
		{"not the external one", "network: {externalSubnets: [198.51.100.0/24]}", twoNICs, "192.0.2.21"},
		{"external and node subnet", "network: {nodeSubnets: [192.0.2.0/24], externalSubnets: [192.0.2.0/24]}", twoNICs, "192.0.2.21"},
		{"pinned outside the subnet", "network: {nodeSubnets: [192.0.2.0/24]}; nodes: [{vm: w-1, ips: [198.51.100.21]}]",
			twoNICs, "198.51.100.21"},
		{"not the VIP", "", "k8s 192.0.2.100/32 192.0.2.21/24", "192.0.2.21"},
		{"not a VIP with a subnet", "", "k8s 192.0.2.100/24 192.0.2.21/24", "192.0.2.21"},
		{"not a VIP on a NIC of its own", "", "vip 192.0.2.100/24; k8s 192.0.2.21/24", "192.0.2.21"},
		{"not the VIP where lengths are unknown", "", "k8s 192.0.2.100 192.0.2.21", "192.0.2.21"},
		{"the endpoint as the only address", ownAPI, "k8s 192.0.2.21/24", "192.0.2.21"},
		{"the endpoint as the only one in the subnet", ownAPI + "; network: {nodeSubnets: [192.0.2.0/24]}", twoNICs, "192.0.2.21"},
		{"not a service address", "", "k8s 10.96.0.10/32 192.0.2.21/24", "192.0.2.21"},
		{"one address on two NICs", "", "a 192.0.2.21/24; b 192.0.2.21/24", "192.0.2.21"},
		{"families in the services' order", dualStack, "k8s 192.0.2.21/24 2001:db8::21/64", "2001:db8::21,192.0.2.21"},
		{"one family pinned", dualStack + `; nodes: [{vm: w-1, ips: ["2001:db8::2"]}]`,
			"k8s 192.0.2.21/24 2001:db8::1/64 2001:db8::2/64", "2001:db8::2,192.0.2.21"},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan, findings := planWorker(t, c.lines, c.nics)
			if len(findings) > 0 {
				t.Fatalf("%+v", findings)
			}
			chosen, _ := plan.Rules.Choose(plan.Nodes[0].VM)
			equal(t, "node-ip", plan.Nodes[0].NodeIP(), c.want)
			equal(t, "the provider's choice", chosen, plan.Nodes[0].IPs)
		})
	}
}

func TestTheNodeIPIsNeverGuessed(t *testing.T) {
	for _, c := range []struct{ lines, nics, check, says string }{
		{"", twoNICs, "address-ambiguous",
			"198.51.100.21 (storage), 192.0.2.21 (k8s): set network.nodeSubnets in cluster.yaml, for example [192.0.2.0/24]"},
		{"", "k8s 192.0.2.21/24 192.0.2.77/24", "address-ambiguous", `nodes: [{vm: "w-1", ips: ["192.0.2.21"]}]`},
		{"network: {nodeSubnets: [192.0.2.0/24, 198.51.100.0/24]}", twoNICs, "address-ambiguous", "2 addresses"},
		// Dropping the endpoint here would put the node on its storage network.
		{ownAPI, twoNICs, "address-ambiguous", "[192.0.2.0/24]"},
		{"", "- 172.17.0.1/16", "address-missing", "exclude-nics"},
		{dualStack, "k8s 192.0.2.21/24 fe80::1/64", "address-missing", "no global IPv6 address"},
		{"network: {nodeSubnets: [192.0.3.0/24]}", twoNICs, "address-missing", "in network.nodeSubnets [192.0.3.0/24]"},
		{"network: {nodeNetwork: k9s}", twoNICs, "address-missing", `network.nodeNetwork "k9s"`},
		{"network: {externalSubnets: [0.0.0.0/0]}", twoNICs, "address-missing", "externalSubnets"},
		{"nodes: [{vm: w-1, ips: [192.0.2.9]}]", twoNICs, "address-missing", "192.0.2.9 that nodes pins"},
	} {
		plan, findings := planWorker(t, c.lines, c.nics)
		if len(findings) != 1 || findings[0].Check != c.check || len(plan.Nodes) > 0 {
			t.Fatalf("%+v gives %+v", c, findings)
		}
		contains(t, findings[0].Message+": "+findings[0].Fix, c.says)
	}
}

// The provider must still choose the pinned address when the VM is back.
func TestAPinStaysInTheRulesWhileItsVMIsOff(t *testing.T) {
	off := vm("cp-1")
	off.Power = bootstrap.PoweredOff
	plan, _ := bootstrap.NewPlan(cluster(t, "controlPlane: {endpoint: 192.0.2.11}", "nodes: [{vm: cp-1, ips: [192.0.2.11]}]"),
		topology(off, vm("w-1", "k8s 192.0.2.21/24")))
	equal(t, "the rules", fmt.Sprintf("%v except %v", plan.Rules.InternalSubnets, plan.Rules.ExcludeInternal),
		"[192.0.2.11/32 192.0.2.0/24] except []")
}

func TestTheProvidersRules(t *testing.T) {
	for _, c := range []struct{ name, lines, nics, want string }{
		{"the subnet in use stands in for nodeSubnets", "", "k8s 192.0.2.21/24", "[192.0.2.0/24] except [192.0.2.100/32]"},
		{"or the address, where its length is unknown", "", "k8s 192.0.2.21", "[192.0.2.21/32] except [192.0.2.100/32]"},
		{"a node's own address is not excluded", ownAPI, "k8s 192.0.2.21/24", "[192.0.2.0/24] except []"},
		{"pins come first", "network: {nodeSubnets: [192.0.2.0/24], excludeSubnets: [10.0.0.0/8]}; nodes: [{vm: w-1, ips: [192.0.2.77]}]",
			"k8s 192.0.2.21/24 192.0.2.77/24", "[192.0.2.77/32 192.0.2.0/24] except [10.0.0.0/8 192.0.2.100/32]"},
		{"a pin where only the planner can tell two apart", "network: {nodeNetwork: k8s}",
			"k8s 192.0.2.21/24 10.96.0.1/32", "[192.0.2.21/32] except [192.0.2.100/32]"},
	} {
		plan, _ := planWorker(t, c.lines, c.nics)
		equal(t, c.name, fmt.Sprintf("%v except %v", plan.Rules.InternalSubnets, plan.Rules.ExcludeInternal), c.want)
		equal(t, "external exclusions", plan.Rules.ExcludeExternal, plan.Rules.ExcludeInternal)
	}
}

func TestChooseReplaysTheProvider(t *testing.T) {
	subnets := func(texts ...string) (list []netip.Prefix) {
		for _, text := range texts {
			list = append(list, netip.MustParsePrefix(text))
		}
		return list
	}
	type rules = bootstrap.AddressRules
	machine := vm("w-1", "- 172.17.0.1/16", "storage 198.51.100.21/24", "k8s 192.0.2.21/24 192.0.2.77/24")
	for name, c := range map[string]struct {
		rules rules
		want  string
	}{
		"without rules, the first":        {rules{}, "[198.51.100.21] [198.51.100.21]"},
		"a mistyped subnet falls back":    {rules{InternalSubnets: subnets("192.0.3.0/24")}, "[198.51.100.21] [198.51.100.21]"},
		"subnets in their order":          {rules{InternalSubnets: subnets("192.0.2.77/32", "0.0.0.0/0")}, "[192.0.2.77] []"},
		"a subnet before a network":       {rules{InternalSubnets: subnets("192.0.2.0/24"), InternalNetwork: "storage"}, "[192.0.2.21] []"},
		"a network in any case":           {rules{InternalNetwork: "K8S", ExternalNetwork: "storage"}, "[192.0.2.21] [198.51.100.21]"},
		"only the external side matches":  {rules{ExternalSubnets: subnets("192.0.2.0/24")}, "[] [192.0.2.21]"},
		"each side has its own exclusion": {rules{ExcludeInternal: subnets("198.51.100.0/24")}, "[192.0.2.21] [198.51.100.21]"},
	} {
		c.rules.Families = []bootstrap.Family{bootstrap.IPv4, bootstrap.IPv6}
		equal(t, name, fmt.Sprint(c.rules.Choose(&machine)), c.want)
	}
}
