package bootstrap_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

var waysDown = map[string]func(*bootstrap.VM){
	"vm-powered-off": func(m *bootstrap.VM) {
		m.Power, m.ToolsRunning, m.Hostname, m.NICs = bootstrap.PoweredOff, false, "", nil
	},
	"tools-not-running": func(m *bootstrap.VM) { m.Hostname, m.NICs = "", vm("", "k8s 203.0.113.9/24").NICs },
	"vm-unreachable":    func(m *bootstrap.VM) { m.Connection = "disconnected" },
}

func knownOf(plan *bootstrap.Plan) map[string]bootstrap.KnownNode {
	known := map[string]bootstrap.KnownNode{}
	for _, n := range plan.Nodes {
		known[n.VM.UUID] = bootstrap.KnownNode{Name: n.Name, IPs: n.IPs, Subnets: n.Subnets(), Rules: plan.Rules.InternalSubnets}
	}
	return known
}

func placesOf(plan *bootstrap.Plan) (places []string) {
	for _, n := range plan.Nodes {
		places = append(places, fmt.Sprint(n.Name, n.IPs, n.Subnets(), n.ProviderID))
	}
	return places
}

func TestAKnownMemberThatIsDownKeepsItsPlaceAndItsRules(t *testing.T) {
	for name, c := range map[string]struct{ setting, nic string }{
		"in the same subnet":      {"name: prod", "k8s 192.0.2.21/24"},
		"alone in its subnet":     {"name: prod", "k8s 198.51.100.21/24"},
		"without a prefix length": {"name: prod", "k8s 198.51.100.21"},
		"with a second address":   {"network: {excludeSubnets: [198.51.100.0/24]}", "k8s 192.0.2.21/24 198.51.100.21/24"},
		"beside a pod's address":  {"network: {podSubnets: [192.0.2.128/25]}", "k8s 192.0.2.21/24 192.0.2.200/32"},
		"pinned":                  {"nodes: [{vm: w-1, ips: [198.51.100.21]}]", "k8s 192.0.2.21/24 198.51.100.21/24"},
		"by subnet":               {"network: {nodeSubnets: [192.0.0.0/16]}", "k8s 192.0.2.21/24 198.51.100.21/24"},
		"by network":              {"network: {nodeNetwork: k8s}", "k8s 192.0.2.21/24"},
		"by network, with a pin":  {"network: {nodeNetwork: k8s, podSubnets: [192.0.2.128/25]}", "k8s 192.0.2.21/24 192.0.2.200/32"},
	} {
		for check, takeDown := range waysDown {
			t.Run(name+" "+check, func(t *testing.T) {
				declared, worker := cluster(t, c.setting), vm("w-1", c.nic)
				worker.Hostname = "edge.example.com"
				before, findings := bootstrap.NewPlan(declared, topology(vm("cp-1", "k8s 192.0.2.11/24"), worker))
				equal(t, "findings while it is up", summary(findings), nil)

				takeDown(&worker)
				down, earlier := topology(vm("cp-1", "k8s 192.0.2.11/24"), worker), before
				for range 2 { // the second plan knows it only from the first
					earlier, findings = bootstrap.NewPlan(declared, down.WithKnown(knownOf(earlier)))
					equal(t, "findings", summary(findings), []string{check + " w-1"})
					equal(t, "severity", findings[0].Severity, bootstrap.SeverityWarning)
					equal(t, "nodes", placesOf(earlier), placesOf(before))
					equal(t, "rules", earlier.Rules, before.Rules)
				}
				equal(t, "the given topology", down.VCenters[0].VMs[1].LastKnown, nil)
			})
		}
	}
}

func TestAMemberThatIsDownAndNotKnownWellEnoughIsAnError(t *testing.T) {
	worker := vm("w-1")
	waysDown["vm-powered-off"](&worker)
	ips := func(text string) []netip.Addr { return []netip.Addr{netip.MustParseAddr(text)} }
	for name, known := range map[string]map[string]bootstrap.KnownNode{
		"another VM of its name": {vm("w-2").UUID: {Name: "w-1", IPs: ips("192.0.2.21")}},
		"another family":         {worker.UUID: {Name: "w-1", IPs: ips("2001:db8::21")}},
		"no usable address":      {worker.UUID: {Name: "w-1", IPs: ips("127.0.0.1")}},
		"a path for a name":      {worker.UUID: {Name: "../w-1", IPs: ips("192.0.2.21")}},
	} {
		plan, findings := bootstrap.NewPlan(cluster(t), topology(worker).WithKnown(known))
		equal(t, name, []int{findings.Count(bootstrap.SeverityError), len(plan.Nodes)}, []int{1, 0})
	}
}

func TestAMemberThatOnlyItsNodeKnowsIsPinned(t *testing.T) {
	worker := vm("w-1")
	waysDown["vm-powered-off"](&worker)
	down := topology(vm("cp-1", "k8s 192.0.2.11/24"), worker)
	known := map[string]bootstrap.KnownNode{worker.UUID: {Name: "w-1", IPs: []netip.Addr{netip.MustParseAddr("198.51.100.21")}}}
	for range 2 {
		plan, _ := bootstrap.NewPlan(cluster(t), down.WithKnown(known))
		equal(t, "subnets", fmt.Sprint(plan.Rules.InternalSubnets), "[198.51.100.21/32 192.0.2.0/24 198.51.100.21/32]")
		known = knownOf(plan)
	}
}

func TestAMemberWhoseUUIDIsWithheldIsNotDroppedInSilence(t *testing.T) {
	for _, c := range []struct {
		name       string
		connection bootstrap.Connection
		want       bootstrap.Severity
	}{
		{"w-1", "inaccessible", bootstrap.SeverityWarning},
		{"w-1", "orphaned", bootstrap.SeverityWarning},
		{"w-1", bootstrap.Connected, bootstrap.SeverityInfo}, // a clone that is being made
		{"bastion", "orphaned", bootstrap.SeverityInfo},
	} {
		withheld := vm(c.name)
		withheld.UUID, withheld.Connection = "", c.connection
		_, findings := bootstrap.NewPlan(cluster(t), topology(withheld))
		equal(t, "findings", summary(findings), []string{"vm-skipped " + c.name})
		equal(t, c.name+" "+string(c.connection), findings[0].Severity, c.want)
	}
}
