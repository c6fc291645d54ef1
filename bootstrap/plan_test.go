package bootstrap_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func planned(nodes []bootstrap.Node) []string {
	var lines []string
	for _, node := range nodes {
		lines = append(lines, fmt.Sprintf("%s %s %s", node.Name, node.Pool.Name, node.NodeIP()))
	}
	return lines
}

func TestControlPlanesComeFirstAndTheFirstPoolWins(t *testing.T) {
	first := vm("cp-1", "k8s 192.0.2.11/24")
	first.UUID = "42010203-0405-0607-0809-0A0B0C0D0E0F"
	plan, findings := bootstrap.NewPlan(
		cluster(t, `pools: [{name: gpu, vms: ["*-gpu"]}, {name: masters, role: control-plane, vms: ["cp-?"]}, {name: rest, vms: ["*"]}]`),
		topology(vm("b-gpu", "k8s 192.0.2.22/24"), vm("a", "k8s 192.0.2.21/24"), first))
	equal(t, "findings", findings, nil)
	equal(t, "nodes", planned(plan.Nodes), []string{"cp-1 masters 192.0.2.11", "a rest 192.0.2.21", "b-gpu gpu 192.0.2.22"})
	equal(t, "control planes", planned(plan.ControlPlanes()), []string{"cp-1 masters 192.0.2.11"})
	node, _ := plan.Node("cp-1")
	equal(t, "the provider ID", node.ProviderID, "vsphere://42010203-0405-0607-0809-0a0b0c0d0e0f")
	if _, found := plan.Node("cp-2"); found {
		t.Error("found a node that is not planned")
	}
}

func TestAGlobTakesASlashAsAnyOtherCharacter(t *testing.T) {
	if pool := cluster(t).PoolOf("w-a/b"); pool == nil || pool.Name != "workers" {
		t.Errorf("got %+v", pool)
	}
}

func TestWhoANodeIs(t *testing.T) {
	type machine = *bootstrap.VM
	hostname := func(name string) func(machine) { return func(m machine) { m.Hostname = name } }
	off := func(m machine) { m.Power = bootstrap.PoweredOff }
	for name, c := range map[string]struct {
		line          string
		edit          func(machine)
		node, finding string
	}{
		"host name in lower case": {"", hostname("W-1.Lab.Example"), "w-1.lab.example workers 192.0.2.21", ""},
		"VM name":                 {"nodeNames: vm", hostname("ubuntu"), "w-1 workers 192.0.2.21", ""},
		"entry by name":           {"nodes: [{vm: w-1, name: edge}]", hostname("localhost"), "edge workers 192.0.2.21", ""},
		"path beats name":         {"nodes: [{vm: /dc1/vm/k8s/w-1, name: a}, {vm: w-1, name: b}]", hostname("c"), "a workers 192.0.2.21", ""},
		"underscore":              {"", hostname("w_1"), "", "node-name-invalid"},
		"a path as host name":     {"", hostname("../../etc"), "", "node-name-invalid"},
		"a flag as host name":     {"", hostname("--help"), "", "node-name-invalid"},
		"localhost":               {"", hostname("localhost.localdomain"), "", "node-name-invalid"},
		"63 characters":           {"", hostname(strings.Repeat("a", 63)), strings.Repeat("a", 63) + " workers 192.0.2.21", ""},
		"64 characters":           {"", hostname(strings.Repeat("a", 64)), "", "node-name-invalid"},
		"no host name":            {"nodeNames: vm", hostname(""), "", "tools-not-running"},
		"no Tools":                {"", func(m machine) { m.ToolsRunning = false }, "", "tools-not-running"},
		"off":                     {"", off, "", "vm-powered-off"},
		"suspended":               {"", func(m machine) { m.Power = bootstrap.Suspended }, "", "vm-powered-off"},
		"off but fully named":     {"nodes: [{vm: w-1, name: a, ips: [192.0.2.9]}]", off, "a workers 192.0.2.9", "vm-powered-off"},
		"off with stale address":  {"nodeNames: vm", off, "", "vm-powered-off"},
		"disconnected":            {"", func(m machine) { m.Connection = "disconnected" }, "", "vm-unreachable"},
		"template":                {"", func(m machine) { m.Template = true }, "", "vm-skipped"},
		"placeholder":             {"", func(m machine) { m.Placeholder = true }, "", "vm-skipped"},
		"half made":               {"", func(m machine) { m.UUID = "" }, "", "vm-skipped"},
		"in no pool":              {"pools: [{name: a, vms: [a]}]", hostname("a"), "", "vm-skipped"},
	} {
		t.Run(name, func(t *testing.T) {
			worker := vm("w-1", "k8s 192.0.2.21/24")
			c.edit(&worker)
			plan, findings := bootstrap.NewPlan(cluster(t, c.line), topology(worker))
			equal(t, "the node", strings.Join(planned(plan.Nodes), "; "), c.node)
			equal(t, "the finding", strings.TrimSuffix(strings.Join(summary(findings), "; "), " w-1"), c.finding)
			equal(t, "left out", len(plan.LeftOut) == 1, c.node == "" && c.finding != "vm-skipped")
			equal(t, "refused", findings.Err() != nil, c.finding != "" && c.finding != "vm-skipped")
		})
	}
}

func TestVMsThatShareANameAreAllLeftOutWithOneFinding(t *testing.T) {
	a, b := vm("w-1", "k8s 192.0.2.21/24"), vm("w-2", "k8s 192.0.2.22/24")
	a.Hostname, b.Hostname = "ubuntu", "Ubuntu"
	plan, findings := bootstrap.NewPlan(cluster(t), topology(a, b, vm("w-3", "k8s 192.0.2.23/24")))
	equal(t, "nodes", planned(plan.Nodes), []string{"w-3 workers 192.0.2.23"})
	equal(t, "findings", summary(findings), []string{"node-name-duplicate w-1"})
	contains(t, findings[0].Message, "/dc1/vm/k8s/w-1, /dc1/vm/k8s/w-2")
}

func TestWhatVCenterDidNotFind(t *testing.T) {
	found := topology()
	found.VCenters[0].MissingFolders, found.VCenters[0].MissingDatacenters = []string{"/dc1/vm/a"}, []string{"dc9"}
	_, findings := bootstrap.NewPlan(cluster(t), found)
	equal(t, "findings", summary(findings), []string{"folder-not-found /dc1/vm/a", "datacenter-not-found dc9"})
	contains(t, findings[0].Message, "not visible")
}

func TestIgnoringACheckSoftensOnlyItsErrors(t *testing.T) {
	findings := bootstrap.Findings{
		{Check: "a", Severity: "info"},
		{Check: "a", Severity: "error"},
		{Check: "b", Severity: "error", Subject: "w-1", Message: "is off"},
	}
	softened := findings.Ignore([]string{"a"})
	equal(t, "severities", []bootstrap.Severity{softened[0].Severity, softened[1].Severity, findings[1].Severity},
		[]bootstrap.Severity{"info", "warning", "error"})
	refusal, ok := errors.AsType[*bootstrap.Refusal](softened.Err())
	if !ok || len(refusal.Findings) != 3 || refusal.Error() != "b: w-1: is off" {
		t.Errorf("got %v", softened.Err())
	}
	if err := softened.Ignore([]string{"b"}).Err(); err != nil {
		t.Error(err)
	}
}

func TestUUIDs(t *testing.T) {
	const bios, inGuest = "42010203-0405-0607-0809-0a0b0c0d0e0f", "03020142-0504-0706-0809-0A0B0C0D0E0F"
	equal(t, "swapped", bootstrap.SwapUUID(inGuest), bios)
	equal(t, "the same", []bool{
		bootstrap.SameUUID(bios, inGuest), bootstrap.SameUUID(inGuest, inGuest),
		bootstrap.SameUUID(bios, bios[:35]+"0"), bootstrap.SameUUID("", ""),
	}, []bool{true, true, false, false})
	for id, want := range map[string]string{
		"vsphere://" + strings.ToUpper(bios): bios, "vsphere://": "", bios: "", "aws://" + bios: "", "vsphere://" + bios + "\n": "",
	} {
		if got, ok := bootstrap.ParseProviderID(id); got != want || ok != (want != "") {
			t.Errorf("%q gives %q, %t", id, got, ok)
		}
	}
}

func TestZonesAreFoundAsEachAddonFindsThem(t *testing.T) {
	const host, compute, pool = "/dc1/host/east/esx-1", "/dc1/host/east", "/dc1/host/east/Resources/k8s"
	type tags = map[string][]bootstrap.Tag
	region, a, b := bootstrap.Tag{Category: "r", Name: "eu"}, bootstrap.Tag{Category: "z", Name: "a"}, bootstrap.Tag{Category: "z", Name: "b"}
	for name, c := range map[string]struct {
		tags          tags
		provider, csi string
	}{
		"above the host":             {tags{"/dc1": {region}, compute: {a}}, "eu/a", "eu/a"},
		"on the root folder":         {tags{"/": {region}, host: {a}}, "eu/a", "eu/a"},
		"a higher tag overwrites":    {tags{"/dc1": {region}, compute: {b}, host: {a}}, "eu/b", "eu/b"},
		"until both are known":       {tags{compute: {b}, host: {region, a}}, "eu/a", "eu/a"},
		"on the resource pool":       {tags{"/dc1": {region}, pool: {a}}, "eu/a", "eu/"},
		"on the VM's folder":         {tags{folder: {region, a}}, "eu/a", "/"},
		"the host's chain is first":  {tags{folder: {region, b}, compute: {region, a}}, "eu/a", "eu/a"},
		"two chains do not add up":   {tags{compute: {region}, folder: {a}}, "eu/", "eu/"},
		"a name that only begins so": {tags{"/dc1": {region}, "/dc1/host/eas": {a}}, "eu/", "eu/"},
	} {
		inventory, machine := bootstrap.Inventory{Tags: c.tags}, bootstrap.VM{Path: folder + "/w-1", Host: host, ResourcePool: pool}
		zone, ok := inventory.ProviderZone(&machine, bootstrap.Zones{RegionCategory: "r", ZoneCategory: "z"})
		byCSI := inventory.CSITopology(&machine, []string{"r", "z"})
		equal(t, name, []string{zone.Region + "/" + zone.Zone, byCSI["r"] + "/" + byCSI["z"]}, []string{c.provider, c.csi})
		equal(t, name, ok, c.provider != "eu/")
	}
}
