package plancheck

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

var today = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// site is an example's cluster and topology, in which a test breaks one thing.
type site struct {
	*bootstrap.Cluster
	topology *bootstrap.Topology
	// found is the first vCenter's inventory.
	found *bootstrap.Inventory
}

func (s site) vm(name string) *bootstrap.VM {
	for _, inventory := range s.topology.VCenters {
		if i := slices.IndexFunc(inventory.VMs, func(vm bootstrap.VM) bool { return vm.Name == name }); i >= 0 {
			return &inventory.VMs[i]
		}
	}
	panic("the example has no VM " + name)
}

// outsider adds a running VM outside the cluster's folders.
func (s site) outsider(nics ...bootstrap.NIC) *bootstrap.VM {
	s.found.Others = append(s.found.Others, bootstrap.VM{Name: "other", Path: "/dc1/vm/dev/other", Power: bootstrap.PoweredOn, NICs: nics})
	return &s.found.Others[len(s.found.Others)-1]
}

func (s site) remove(name string) {
	s.found.VMs = slices.DeleteFunc(s.found.VMs, func(vm bootstrap.VM) bool { return vm.Name == name })
}

func (s site) tag(object, category, name string) {
	s.found.Tags[object] = append(s.found.Tags[object], bootstrap.Tag{Category: category, Name: name})
}

func nic(addresses ...string) bootstrap.NIC {
	card := bootstrap.NIC{Network: "k8s", Virtual: true}
	for _, address := range subnets(addresses...) {
		card.Addresses = append(card.Addresses, bootstrap.Address{IP: address.Addr(), Bits: address.Bits()})
	}
	return card
}

func subnets(texts ...string) []netip.Prefix {
	var list []netip.Prefix
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

// scenario is one change to an example. want lists every finding as "severity check subject", with semicolons between.
type scenario struct {
	name       string
	change     func(site)
	want, says string
}

func runScenarios(t *testing.T, example string, scenarios []scenario) {
	t.Helper()
	for _, c := range append(scenarios, scenario{name: "as it is", change: func(site) {}}) {
		t.Run(c.name, func(t *testing.T) {
			s := loadSite(t, example)
			c.change(s)
			plan, findings := bootstrap.NewPlan(s.Cluster, s.topology)
			var got, texts []string
			for _, f := range judge(t, plan, findings) {
				got, texts = append(got, string(f.Severity)+" "+f.Check+" "+f.Subject), append(texts, f.Message, f.Fix)
				if f.Fix == "" && f.Severity != bootstrap.SeverityInfo {
					t.Errorf("%s has no fix", f.Check)
				}
			}
			text := strings.Join(texts, "\n")
			if diff := cmp.Diff(c.want, strings.Join(got, "; ")); diff != "" || !strings.Contains(text, c.says) {
				t.Errorf("want findings that say %q (-want +got):\n%s\n%s", c.says, diff, text)
			}
		})
	}
}

// judge does as `check`: it builds the addons only for a plan without errors.
func judge(t *testing.T, plan *bootstrap.Plan, findings bootstrap.Findings) bootstrap.Findings {
	t.Helper()
	findings = append(findings, Run(plan, today)...)
	if findings.Err() != nil || plan.Cluster.CSI == nil {
		return findings
	}
	built, err := addons.Build(plan)
	if err != nil {
		t.Fatal(err)
	}
	objects, err := manifest.Parse("addons.yaml", built.YAML)
	if err != nil {
		t.Fatal(err)
	}
	return append(findings, BuiltClasses(plan, objects)...)
}

func loadSite(t *testing.T, example string) site {
	t.Helper()
	dir := filepath.Join("../../../examples", example)
	cluster, err := bootstrap.Load(filepath.Join(dir, "cluster.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	topology, err := bootstrap.LoadTopology(filepath.Join(dir, "topology.yaml"), cluster)
	if err != nil {
		t.Fatal(err)
	}
	return site{cluster, topology, &topology.VCenters[0]}
}
