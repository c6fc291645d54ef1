package machines

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

const clusterYAML = `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: vc.example.com, folders: [/dc1/vm/k8s]}]
controlPlane: {endpoint: 192.0.2.100}
pools:
  - name: control-plane
    role: control-plane
    vms: ["cp-*"]
    machines:
      count: 1
      template: /dc1/vm/ubuntu
      placement: [{cluster: /dc1/host/east, datastore: shared}]
      networks: [{name: k8s, addresses: 192.0.2.11-192.0.2.19, prefix: 24, gateway: 192.0.2.1}]
  - name: workers
    vms: ["w-*"]
    machines:
      count: 2
      template: /dc1/vm/ubuntu
      disk: 20Gi
      placement: [{datastore: shared, cluster: /dc1/host/east}]
      networks: [{addresses: 192.0.2.21-192.0.2.40, prefix: 24, gateway: 192.0.2.1, name: k8s}]
`

// world has an empty folder, a template, and the compute clusters east and west with three hosts each.
type world struct {
	t *testing.T
	Facts
}

// newWorld takes pairs of a text in clusterYAML and what replaces it.
func newWorld(t *testing.T, edits ...string) *world {
	w := &world{t: t}
	w.Topology = &bootstrap.Topology{VCenters: []bootstrap.Inventory{{Server: "vc.example.com"}}}
	w.Site = &vcenter.Site{
		Templates: map[string]vcenter.Template{"/dc1/vm/ubuntu": {CPUs: 2, MemoryMB: 4096, DisksMB: []int64{10240}}},
		Places:    map[bootstrap.Placement]vcenter.Place{}, Held: map[netip.Addr]string{}, Instances: map[string]string{}, User: "ops",
	}
	for _, cluster := range []string{"/dc1/host/east", "/dc1/host/west"} {
		place := vcenter.Place{
			Cluster: vcenter.Object{Path: cluster}, Datastore: vcenter.Object{Path: "/dc1/datastore/shared"},
			FreeMB: new(int64(1 << 20)), DRS: true, MayEditRules: true,
		}
		for i := 1; i <= 3; i++ {
			place.Hosts = append(place.Hosts, vcenter.PlaceHost{
				Object: vcenter.Object{Path: fmt.Sprint(cluster, "/esx-", i)}, Usable: true,
				Networks: map[string][]vcenter.Network{"k8s": {{Name: "k8s"}}, "storage": {{Name: "storage"}}},
			})
		}
		w.Site.Places[bootstrap.Placement{Cluster: cluster, Datastore: "shared"}] = place
	}
	w.configure(edits...)
	return w
}

func (w *world) configure(edits ...string) {
	w.t.Helper()
	var err error
	if w.Cluster, err = bootstrap.Parse("cluster.yaml", []byte(strings.NewReplacer(edits...).Replace(clusterYAML))); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) editEast(edit func(*vcenter.Place)) {
	key := bootstrap.Placement{Cluster: "/dc1/host/east", Datastore: "shared"}
	place := w.Site.Places[key]
	edit(&place)
	w.Site.Places[key] = place
}

// build makes the VMs of the work.
func (w *world) build() *world {
	work := Decide(w.Facts)
	w.Topology = work.Forecast().Topology
	for _, made := range work.New {
		vm := w.vm(made.Name)
		vm.Ref, vm.Mark.HostKey = "vm-"+made.Name, "ssh-ed25519 AAAA"
		w.Site.Instances[vm.InstanceUUID], w.Site.Taken = vm.Path, append(w.Site.Taken, vm.Name)
	}
	return w
}

func (w *world) addStranger(name string) *bootstrap.VM {
	vms := &w.Topology.VCenters[0].VMs
	*vms = append(*vms, bootstrap.VM{
		Name: name, Path: "/dc1/vm/k8s/" + name, UUID: fmt.Sprintf("42000000-0000-0000-0000-%012d", len(*vms)),
		Power: bootstrap.PoweredOn, Connection: bootstrap.Connected,
	})
	w.Site.Taken = append(w.Site.Taken, name)
	return w.vm(name)
}

func (w *world) vm(name string) *bootstrap.VM {
	vms := w.Topology.VCenters[0].VMs
	return &vms[slices.IndexFunc(vms, func(vm bootstrap.VM) bool { return vm.Name == name })]
}

// expect compares the whole work, a line for each item.
func (w *world) expect(want ...string) *Work {
	w.t.Helper()
	work := Decide(w.Facts)
	var got []string
	for _, vm := range work.New {
		got = append(got, fmt.Sprint("new ", vm.Name, " ", vm.Mark.NICs[0].Address.Addr(), " ", strings.TrimPrefix(vm.Host.Path, "/dc1/host/")))
	}
	got = append(got, lists.Map(work.Stopped, func(vm *bootstrap.VM) string { return "start " + vm.Name })...)
	got = append(got, lists.Map(work.Surplus, func(vm *bootstrap.VM) string { return "surplus " + vm.Name })...)
	got = append(got, lists.Map(work.Rules, func(rule Rule) string { return fmt.Sprint("rule ", rule.Names) })...)
	got = append(got, summarize(work.Findings)...)
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Errorf("(-want +got):\n%s%+v", diff, work.Findings)
	}
	return work
}

func summarize(findings bootstrap.Findings) []string {
	return lists.Map(findings, func(f bootstrap.Finding) string { return fmt.Sprint(f.Severity, " ", f.Check, " ", f.Subject) })
}

func TestAnEmptyFolderIsFilledOnce(t *testing.T) {
	w := newWorld(t)
	first := w.expect("new cp-1 192.0.2.11 east/esx-1", "new w-1 192.0.2.21 east/esx-2", "new w-2 192.0.2.22 east/esx-3")
	// A run finds another's clone by this value, so it must never change.
	if got := first.New[0].Mark.InstanceUUID; got != "66e34cfe-cbe8-584e-b56a-5cb9f4a341c2" {
		t.Errorf("cp-1 gets the instance UUID %s", got)
	}
	w.build().expect()
}

func TestNoAddressInUseIsGivenOut(t *testing.T) {
	w := newWorld(t, "192.0.2.11-192.0.2.19", "192.0.2.0-192.0.2.19", "192.0.2.100}", "192.0.2.2}\nnodes: [{vm: w-2, ips: [192.0.2.22]}]",
		"name: k8s}", "name: k8s, dns: [192.0.2.3]}", "count: 2", "count: 3")
	w.Site.Held[netip.MustParseAddr("192.0.2.4")], w.Site.Held[netip.MustParseAddr("192.0.2.21")] = "/dc2/vm/db", "/dc2/vm/web"
	w.Reserved = []netip.Addr{netip.MustParseAddr("192.0.2.5")}
	w.expect("new cp-1 192.0.2.6 east/esx-1", "new w-1 192.0.2.23 east/esx-2",
		"new w-2 192.0.2.22 east/esx-3", "new w-3 192.0.2.24 east/esx-1", "warning endpoint-unheld 192.0.2.2")

	newWorld(t, "192.0.2.21-192.0.2.40", "192.0.2.254-192.0.2.255").expect(
		"new cp-1 192.0.2.11 east/esx-1", "new w-1 192.0.2.254 east/esx-2", "error address-pool-exhausted workers")
	newWorld(t, "192.0.2.21-192.0.2.40", "192.0.2.11-192.0.2.19").expect(
		"new cp-1 192.0.2.11 east/esx-1", "new w-1 192.0.2.12 east/esx-2", "new w-2 192.0.2.13 east/esx-3")
}

func TestOthersVMsCountAndAreNeverChanged(t *testing.T) {
	w := newWorld(t)
	w.addStranger("cp-1").Power = bootstrap.PoweredOff
	w.addStranger("w-old")
	w.addStranger("w-1").Template = true
	w.expect("new w-2 192.0.2.21 east/esx-1")

	w.build().configure("count: 2", "count: 1")
	w.expect("warning vm-not-ours w-old")
	w.Prune = true
	if work := w.expect("error vm-not-ours w-old"); len(work.Present().VCenters[0].VMs) != 4 {
		t.Error("a VM has left the plan")
	}
}

func TestAHandMadeCloneIsNotOurs(t *testing.T) {
	w := newWorld(t).build()
	copied := w.addStranger("w-2-copy")
	copied.Mark, copied.InstanceUUID = w.vm("w-2").Mark, "50000000-0000-0000-0000-000000000001"
	w.Prune = true
	if work := w.expect("error vm-not-ours w-2-copy"); !strings.Contains(work.Findings[0].Message, "it is a copy") {
		t.Error(work.Findings[0].Message)
	}
}

func TestALowerCountTakesTheHighestNumbersAndOnlyWithPrune(t *testing.T) {
	w := newWorld(t, "count: 2", "count: 10").build()
	w.configure("count: 2", "count: 8")
	for prune, left := range map[bool]int{false: 11, true: 9} {
		w.Prune = prune
		if got := len(w.expect("surplus w-9", "surplus w-10").Present().VCenters[0].VMs); got != left {
			t.Errorf("with prune %v, the plan has %d VMs", prune, got)
		}
	}
}

func TestAnInterruptedRunIsResumed(t *testing.T) {
	w := newWorld(t).build()
	identity := w.vm("w-2").InstanceUUID
	w.vm("w-1").Mark.HostKey, w.vm("w-1").Power = "", bootstrap.PoweredOff
	*w.vm("w-2") = bootstrap.VM{Name: "w-2", Path: "/dc1/vm/k8s/w-2"}
	work := w.expect("new w-1 192.0.2.21 east/esx-2", "new w-2 192.0.2.22 east/esx-3")
	if work.New[0].Cloned == nil || work.New[1].Cloned != nil || work.New[1].Mark.InstanceUUID != identity {
		t.Errorf("got %+v", work.New)
	}
}

func TestAVMThatWasMovedAwayKeepsItsIdentityToItself(t *testing.T) {
	w := newWorld(t)
	moved := Decide(w.Facts).New[0].Mark.InstanceUUID
	w.Site.Instances[moved] = "/dc1/vm/attic/cp-1"
	if got := Decide(w.Facts).New[0].Mark.InstanceUUID; got == moved {
		t.Errorf("both have %s", got)
	}
}

func TestAnEndpointInTheRangeNeedsAHolder(t *testing.T) {
	const endpoint = "controlPlane: {endpoint: 192.0.2.100}"
	newWorld(t, "count: 2", "count: 0", endpoint, "controlPlane: {endpoint: 192.0.2.19}").
		expect("new cp-1 192.0.2.11 east/esx-1", "warning endpoint-unheld 192.0.2.19")
	newWorld(t, "count: 2", "count: 0", endpoint, "controlPlane: {endpoint: 192.0.2.19, kubeVIP: true}").
		expect("new cp-1 192.0.2.11 east/esx-1")
	newWorld(t, "count: 2", "count: 0", endpoint, "controlPlane: {endpoint: 192.0.2.19}\nnodes: [{vm: cp-1, ips: [192.0.2.19]}]").
		expect("new cp-1 192.0.2.19 east/esx-1")
}

func TestControlPlanesAreKeptApart(t *testing.T) {
	w := newWorld(t, "count: 2", "count: 0").build()
	w.addStranger("w-x").Host = "/dc1/host/east/esx-2"
	w.addStranger("w-y").Host = "/dc1/host/east/esx-2"
	w.configure("count: 1", "count: 3")
	w.expect("new cp-2 192.0.2.12 east/esx-3", "new cp-3 192.0.2.13 east/esx-2", "rule [cp-1 cp-2 cp-3]")

	w.build().editEast(func(p *vcenter.Place) { p.Rule = []string{"vm-cp-3", "vm-cp-1", "vm-cp-2"} })
	w.expect()
	w.Replace = w.vm("cp-2")
	w.expect("new cp-2 192.0.2.12 east/esx-3", "rule [cp-1 cp-3 cp-2]")

	w.Replace = nil
	w.editEast(func(p *vcenter.Place) { p.Rule, p.MayEditRules = []string{"vm-cp-1", "vm-cp-2"}, false })
	w.expect("info anti-affinity-off /dc1/host/east")
	w.editEast(func(p *vcenter.Place) { p.MayEditRules, p.DRS = true, false })
	w.expect("info anti-affinity-off /dc1/host/east")
	w.editEast(func(p *vcenter.Place) { p.DRS, p.Hosts = true, p.Hosts[:2] })
	w.expect("rule []", "info anti-affinity-off /dc1/host/east")

	w.configure()
	w.Prune = true
	w.expect("surplus cp-2", "surplus cp-3", "rule [cp-1]")
}

func TestPlacementsAreUsedInTurn(t *testing.T) {
	w := newWorld(t, "count: 2", "count: 3",
		"cluster: /dc1/host/east}]", "cluster: /dc1/host/east}, {cluster: /dc1/host/west, datastore: shared}]")
	w.editEast(func(p *vcenter.Place) { p.Hosts[0].Usable, p.Hosts[1].Networks = false, nil })
	w.expect("new cp-1 192.0.2.11 east/esx-3", "new w-1 192.0.2.21 east/esx-3",
		"new w-2 192.0.2.22 west/esx-1", "new w-3 192.0.2.23 east/esx-3")
}

func TestAChangeIsReportedAndReplaceMakesIt(t *testing.T) {
	w := newWorld(t).build()
	w.Topology.VCenters[0].VMs = slices.DeleteFunc(w.Topology.VCenters[0].VMs, func(vm bootstrap.VM) bool { return vm.Name == "w-1" })
	w.configure("20Gi", "40Gi\n      cpus: 8", "count: 2", "count: 1")
	work := w.expect("warning vm-outdated w-2")
	if got := work.Findings[0].Message; got != "was made with cpus as the template's, now 8; disk 20Gi, now 40Gi" {
		t.Error(got)
	}
	w.Replace = w.vm("w-2")
	if mark := w.expect("new w-2 192.0.2.22 east/esx-2").New[0].Mark; mark.CPUs != 8 || mark.DiskMB != 40960 {
		t.Errorf("got %+v", mark)
	}
	if got := summarize(CheckReplace(w.Cluster, w.Topology, w.vm("cp-1"))); !slices.Equal(got, []string{"error etcd-quorum cp-1"}) {
		t.Errorf("the only control plane gives %v", got)
	}
}

func TestTheOnlyControlPlaneIsNotSimplySentToReplace(t *testing.T) {
	w := newWorld(t).build()
	w.configure("count: 1", "count: 1\n      cpus: 8")
	if fix := w.expect("warning vm-outdated cp-1").Findings[0].Fix; !strings.Contains(fix, "raise its pool's count to 3") {
		t.Error(fix)
	}
}

func TestWhatWouldStopACloneIsFoundFirst(t *testing.T) {
	for want, spoil := range map[string]func(*world){
		"template-not-found /dc1/vm/ubuntu": func(w *world) { w.Site.Templates = nil },
		"template-unusable /dc1/vm/ubuntu":  func(w *world) { w.Site.Templates["/dc1/vm/ubuntu"] = vcenter.Template{DisksMB: []int64{20481}} },
		"placement-not-found /dc1/host/east": func(w *world) {
			w.editEast(func(p *vcenter.Place) { p.Problem = "has no datastore" })
		},
		"network-not-found k8s": func(w *world) {
			w.editEast(func(p *vcenter.Place) { p.Hosts = []vcenter.PlaceHost{{Usable: true}} })
		},
		// 10, 20 and 20 GiB of disks, and three swap files of 4.
		"datastore-full /dc1/datastore/shared": func(w *world) { w.editEast(func(p *vcenter.Place) { *p.FreeMB = 62<<10 - 1 }) },
		"machine-privilege-missing ops": func(w *world) {
			w.Site.Missing = map[vcenter.Purpose][]bootstrap.MissingPrivileges{vcenter.ToPowerOn: {{Object: "/dc1/vm/k8s"}}}
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			w.editEast(func(p *vcenter.Place) { *p.FreeMB = 62 << 10 })
			spoil(w)
			if got := summarize(Decide(w.Facts).Findings); !slices.Equal(got, []string{"error " + want}) {
				t.Errorf("got %v", got)
			}

			w = newWorld(t).build()
			w.configure("count: 2", "count: 3")
			spoil(w)
			if got := summarize(Decide(w.Facts).Findings); len(got) > 1 {
				t.Errorf("with a VM to make in one pool only: %v", got)
			}

			w = newWorld(t).build()
			spoil(w)
			if err := Decide(w.Facts).Findings.Ignore([]string{"template-not-found"}).Err(); err != nil {
				t.Errorf("with no VM to make: %v", err)
			}
		})
	}
}

func TestAForecastPlansLeasedAddressesAndShowsNoGuess(t *testing.T) {
	w := newWorld(t, "addresses: 192.0.2.21-192.0.2.40, prefix: 24, gateway: 192.0.2.1, name: k8s", "name: storage}, {name: k8s",
		"pools:", "network: {nodeSubnets: [192.0.2.0/24]}\npools:")
	forecast := Decide(w.Facts).Forecast()
	plan, findings := bootstrap.NewPlan(w.Cluster, forecast.Topology)
	got := lists.Map(plan.Nodes, func(n bootstrap.Node) string { return forecast.Mask("+" + n.ProviderID + " at " + n.NodeIP() + ".") })
	want := []string{
		"+vsphere://<the UUID of cp-1> at 192.0.2.11.",
		"+vsphere://<the UUID of w-1> at <the leased address of w-1>.",
		"+vsphere://<the UUID of w-2> at <the leased address of w-2>.",
	}
	if diff := cmp.Diff(want, got); diff != "" || len(findings) > 0 {
		t.Errorf("(-want +got):\n%s%v", diff, findings)
	}
}

func TestOtherCommandsAreToldWhatIsPending(t *testing.T) {
	w := newWorld(t).build()
	if got := Pending(w.Cluster, w.Topology); got != nil {
		t.Errorf("got %v", got)
	}
	w.configure("count: 1", "count: 3", "gateway: 192.0.2.1, name", "gateway: 192.0.2.254, name")
	want := []string{"warning change-pending control-plane", "warning vm-outdated w-1", "warning vm-outdated w-2"}
	if diff := cmp.Diff(want, summarize(Pending(w.Cluster, w.Topology))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheVMBehindTheEndpointsNameIsNotDestroyed(t *testing.T) {
	w := newWorld(t, "192.0.2.100", "api.example.com").build()
	own, other := netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("192.0.2.12")
	for refusals, resolved := range [][]netip.Addr{{own, other}, {own}} {
		if got := CheckEndpoint(w.Cluster, w.vm("cp-1"), resolved); len(got) != refusals {
			t.Errorf("with %v, got %v", resolved, got)
		}
	}
}
