package bundle

import (
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/plancheck"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// edit changes an example before it is planned.
type edit func(*bootstrap.Cluster, *bootstrap.Topology)

func atVersion(version string) edit {
	return func(c *bootstrap.Cluster, _ *bootstrap.Topology) { c.KubernetesVersion = version }
}

func examples(t *testing.T) []string {
	t.Helper()
	files, _ := filepath.Glob("../../../examples/*/topology.yaml")
	if len(files) < 6 {
		t.Fatalf("found only the examples %v", files)
	}
	for i, file := range files {
		files[i] = filepath.Base(filepath.Dir(file))
	}
	return files
}

func examplePlan(t testing.TB, name string, edits ...edit) *bootstrap.Plan {
	t.Helper()
	dir := filepath.Join("../../../examples", name)
	cluster, err := bootstrap.Load(filepath.Join(dir, "cluster.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	topology, err := bootstrap.LoadTopology(filepath.Join(dir, "topology.yaml"), cluster)
	if err != nil {
		t.Fatal(err)
	}
	for _, edit := range edits {
		edit(cluster, topology)
	}
	plan, findings := bootstrap.NewPlan(cluster, topology)
	if findings = append(findings, plancheck.Run(plan, time.Now())...); len(findings) > 0 {
		t.Fatalf("%s has findings: %+v", name, findings)
	}
	return plan
}

func example(t testing.TB, name string, edits ...edit) *Bundle {
	t.Helper()
	b, err := Build(examplePlan(t, name, edits...))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func wantWrong(t *testing.T, err error, texts ...string) {
	t.Helper()
	if !diag.IsInput(err) {
		t.Fatalf("got %v, want an error of wrong input", err)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error lacks %q:\n%v", text, err)
		}
	}
}

func TestEveryExampleRendersTheSameBytesTwiceWithoutFindings(t *testing.T) {
	for _, name := range examples(t) {
		t.Run(name, func(t *testing.T) {
			first, second := example(t, name), example(t, name)
			if diff := cmp.Diff(first.Files, second.Files); diff != "" || len(first.Findings) > 0 {
				t.Errorf("findings %+v; difference:\n%s", first.Findings, diff)
			}
			for path, content := range first.Files {
				if text := string(content); strings.Contains(text, "../../../examples") || nodeOf(path) != "" && strings.Contains(text, "<node-") {
					t.Errorf("%s holds a blank or a path of this machine", path)
				}
			}
		})
	}
}

func TestEveryReleaseRenders(t *testing.T) {
	for minor := release.OldestRendered; minor <= release.Newest; minor++ {
		version := release.KubeadmImageTags(minor).Kubeadm
		if !strings.HasPrefix(version, fmt.Sprintf("v1.%d.", minor)) {
			t.Fatalf("the image table has %q for 1.%d", version, minor)
		}
		text := example(t, "dual-stack", atVersion(version)).Files["nodes/cp-1/init.yaml"]
		if !strings.Contains(string(text), "kubernetesVersion: "+version) {
			t.Errorf("%s:\n%s", version, text)
		}
	}
}

func TestLayout(t *testing.T) {
	paths := slices.Sorted(maps.Keys(example(t, "air-gapped").Files))
	got := slices.DeleteFunc(paths, func(path string) bool {
		return strings.HasPrefix(path, "addons/") && path != "addons/kustomization.yaml"
	})
	want := []string{
		"README.md", "SHA256SUMS", "addons.yaml", "addons/kustomization.yaml", "bundle.yaml", "cluster.yaml", "images.txt",
		"nodes/cp-1/init.yaml", "nodes/cp-1/join.yaml", "nodes/cp-1/kubelet.conf.d/50-pool.conf", "nodes/cp-1/manifests/kube-vip.yaml",
		"nodes/cp-1/patches/corednsdeployment+json.yaml", "nodes/cp-1/upgrade.yaml",
		"nodes/w-1/join.yaml", "nodes/w-1/kubelet.conf.d/50-pool.conf", "nodes/w-1/upgrade.yaml", "templates.yaml", "topology.yaml",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAPatchThatMatchesNothingAnywhereIsWrongInput(t *testing.T) {
	_, err := Build(examplePlan(t, "minimal", func(c *bootstrap.Cluster, _ *bootstrap.Topology) {
		c.Patches = []bootstrap.Patch{
			{Patch: "{kind: ClusterConfiguration, certificatesDir: /pki}\n---\n" +
				"{apiVersion: v1, kind: Namespace, metadata: {name: kubeadm-vsphere, labels: {a: b}}}"},
			{Patch: "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: vsphere.cpi}}"},
			{Patch: "dryRun: true", Target: &bootstrap.PatchTarget{Kind: "InitConfiguration", Name: "workers"}},
		}
	}))
	wantWrong(t, err, "patches[1]: matches nothing", "kind DaemonSet, name vsphere.cpi", "patches[2]: matches nothing")
	if strings.Contains(err.Error(), "patches[0]") {
		t.Errorf("a patch that matches is blamed:\n%v", err)
	}
}

func TestAnOpenedBundleRendersANodesFolderAgain(t *testing.T) {
	dir := written(t, example(t, "air-gapped"))
	b, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	want, _ := b.Node("cp-1")
	got, err := b.Templates.Pools["control-plane"].Render(templates.Identity{
		Name: "cp-1", ProviderID: "vsphere://42010203-0405-0607-0809-0a0b0c0d0e01", IPs: []netip.Addr{netip.MustParseAddr("192.0.2.11")},
	})
	if diff := cmp.Diff(want, got); err != nil || diff != "" || len(got) != 6 {
		t.Errorf("%d files, %v:\n%s", len(got), err, diff)
	}
}

func withWorkers(count int) edit {
	return func(_ *bootstrap.Cluster, topology *bootstrap.Topology) {
		inventory := &topology.VCenters[0]
		for i := range count {
			vm := inventory.VMs[1]
			vm.Name, vm.UUID = fmt.Sprintf("w-x%04d", i), fmt.Sprintf("42010203-0405-0607-0809-1%011d", i)
			vm.Path, vm.Hostname = inventory.Folders[0]+"/"+vm.Name, vm.Name
			ip := netip.AddrFrom4([4]byte{198, 18, byte(i / 250), byte(i%250 + 1)})
			vm.NICs = []bootstrap.NIC{{Virtual: true, Addresses: []bootstrap.Address{{IP: ip}}}}
			inventory.VMs = append(inventory.VMs, vm)
		}
	}
}

func BenchmarkBuild(b *testing.B) {
	for _, count := range []int{0, 500, 5000} {
		plan := examplePlan(b, "minimal", withWorkers(count))
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Build(plan); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func onlyIPv6(c *bootstrap.Cluster, _ *bootstrap.Topology) {
	c.ControlPlane = bootstrap.ControlPlane{Endpoint: "[2001:db8::100]:6443", KubeVIP: true}
	c.Network.ServiceSubnets, c.Network.PodSubnets = c.Network.ServiceSubnets[1:], c.Network.PodSubnets[1:]
}

func TestIPv6Alone(t *testing.T) {
	b := example(t, "dual-stack", onlyIPv6)
	for path, text := range map[string]string{
		"nodes/w-1/join.yaml":  `value: "2001:db8::21"`,
		"nodes/cp-1/init.yaml": `advertiseAddress: "2001:db8::11"`,
		"addons.yaml":          "- ipv6",
	} {
		if got := string(b.Files[path]); !strings.Contains(got, text) || strings.Contains(got, "192.0.2.") {
			t.Errorf("%s lacks %s, or has an IPv4 address:\n%s", path, text, got)
		}
	}
}
