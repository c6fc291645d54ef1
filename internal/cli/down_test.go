package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// powerOff leaves of a VM in topology.yaml what vCenter reports of one that is off.
func powerOff(t *testing.T, names ...string) {
	t.Helper()
	cluster, err := bootstrap.Load("cluster.yaml")
	must(t, err)
	topology, err := bootstrap.LoadTopology("topology.yaml", cluster)
	must(t, err)
	for i, vm := range topology.VCenters[0].VMs {
		if slices.Contains(names, vm.Name) {
			vm.Power, vm.ToolsRunning, vm.Hostname, vm.NICs = bootstrap.PoweredOff, false, "", nil
			topology.VCenters[0].VMs[i] = vm
		}
	}
	text, err := topology.Marshal()
	must(t, err)
	must(t, os.WriteFile("topology.yaml", text, 0o644))
}

func TestABundleKeepsItsMembersWhileTheyAreDown(t *testing.T) {
	edit := inExample(t, "highly-available")
	rendered := func() map[string][]byte {
		files, err := phases.ReadBundle("bundle")
		must(t, err)
		delete(files, "topology.yaml")
		delete(files, "SHA256SUMS")
		return files
	}
	offline(t, "render").expect(t, 0)
	before := rendered()

	powerOff(t, "cp-1", "batch-1")
	offline(t, "render", "--diff").expect(t, 0, "bundle is up to date.", "keeps its place as the node cp-1")
	for _, flags := range [][]string{nil, {"--ignore-checks", "vm-powered-off"}} {
		offline(t, append(flags, "render")...).expect(t, 0, "Wrote bundle for 6 nodes.")
		if diff := cmp.Diff(before, rendered()); diff != "" {
			t.Errorf("(-before +after):\n%s", diff)
		}
	}
	run(t, "render", "--diff", "--topology", "bundle/topology.yaml").expect(t, 0, "up to date")
	run(t, "discover", "--bundle", "bundle").expect(t, 0, "keeps its place as the node batch-1")
	offline(t, "render", "--out", "fresh").expect(t, 1, "vm-powered-off")

	must(t, os.WriteFile("objects.yaml", []byte(`{apiVersion: v1, kind: Node, metadata: {name: cp-2},
  status: {conditions: [{type: Ready, status: Unknown}], nodeInfo: {kubeletVersion: v1.34.3}}}`), 0o644))
	run(t, "upgrade", "plan", "--to", "v1.34.3", "--bundle", "bundle", "--objects", "objects.yaml").expect(t, 0,
		"vm-powered-off  cp-1", "etcd may lose its quorum", "vm-powered-off  batch-1", "node-not-ready  cp-2")

	edit("cluster.yaml", "v1.34.3", "v1.34.4")
	offline(t, "render").expect(t, 0)
	if !strings.Contains(string(rendered()["nodes/cp-1/init.yaml"]), "v1.34.4") {
		t.Error("a change of cluster.yaml did not reach the files of the node that is down")
	}
}

func TestImagesOfABundleAreThoseOfItsClusterYAML(t *testing.T) {
	for _, name := range []string{"gitops", "air-gapped"} {
		t.Run(name, func(t *testing.T) {
			inExample(t, name)
			offline(t, "render").expect(t, 0)
			const standIn = "#!/bin/sh\nif [ $1 = version ]; then echo v1.34.3; else echo r/coredns/coredns:v9 r/pause:9 r/etcd:9-0; fi\n"
			programs := t.TempDir()
			must(t, os.WriteFile(filepath.Join(programs, "kubeadm"), []byte(standIn), 0o755))
			t.Setenv("PATH", programs)
			want := run(t, "images")
			want.expect(t, 0, "etcd:9-0")
			must(t, os.Remove("cluster.yaml"))
			if got := run(t, "images", "--bundle", "bundle"); got.exit != 0 || got.stdout != want.stdout {
				t.Errorf("got %+v, want %s", got, want.stdout)
			}
		})
	}
}

func TestATimeoutEndsALongBuild(t *testing.T) {
	edit := inExample(t, "gitops")
	var objects strings.Builder
	for i := range 700 {
		fmt.Fprintf(&objects, "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: sa-%d}}\n", i)
	}
	must(t, os.WriteFile("platform/many.yaml", []byte(objects.String()), 0o644))
	edit("platform/kustomization.yaml", "operator.yaml", "operator.yaml\n  - many.yaml\nnamePrefix: a-")
	start := time.Now()
	offline(t, "render", "--timeout", "300ms").expect(t, 3, "--timeout 300ms has passed\n")
	expectNoBundle(t)
	ended := time.Since(start)
	offline(t, "check").expect(t, 0) // it also waits for the build that was left behind
	if whole := time.Since(start); ended > whole/3 {
		t.Errorf("the run ended after %v, and two builds took %v", ended, whole)
	}
}

func TestCommandsOnANodeAskItsClusterAboutAMemberThatIsDown(t *testing.T) {
	s := newScene(t, "prod")
	s.run(t, "", "discover --save topology.yaml").expect(t, 0)
	cluster, err := bootstrap.Load("cluster.yaml")
	must(t, err)
	topology, err := bootstrap.LoadTopology("topology.yaml", cluster)
	must(t, err)
	vms := &topology.VCenters[0].VMs
	*vms = append(*vms, bootstrap.VM{
		Name: "w-1", Path: cluster.VCenters[0].Folders[0] + "/w-1", UUID: "42000000-0000-0000-0000-000000000002", Power: bootstrap.PoweredOff,
	})
	text, err := topology.Marshal()
	must(t, err)
	must(t, os.WriteFile("topology.yaml", text, 0o644))
	client, err := kube.ForConfig(s.clusters["prod"].Config)
	must(t, err)
	node, err := client.CoreV1().Nodes().Get(t.Context(), "w-1", metav1.GetOptions{})
	must(t, err)
	node.Annotations = map[string]string{kube.AnnotationNodeIP: "192.0.2.21"}
	_, err = client.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{})
	must(t, err)

	for _, command := range []string{"upgrade node", "migrate node"} {
		s.run(t, "", command+" --dry-run --topology topology.yaml").expect(t, 0, "keeps its place as the node w-1 at 192.0.2.21")
	}
}
