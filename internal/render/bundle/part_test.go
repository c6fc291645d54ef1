package bundle

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

func TestANodesPartGivesItThePlaceThatTheWholeDoes(t *testing.T) {
	for _, name := range examples(t) {
		plan := examplePlan(t, name)
		whole, err := Build(plan)
		must(t, err)
		for _, node := range plan.Nodes {
			dir := t.TempDir()
			for path, content := range whole.ForNode(plan, node) {
				put(t, dir, path, string(content))
			}
			_, err := Open(dir)
			must(t, err)
			topology, err := bootstrap.LoadTopology(filepath.Join(dir, topologyFile), plan.Cluster)
			must(t, err)
			seen, _ := bootstrap.NewPlan(plan.Cluster, topology)

			want := lists.Filter(plan.Nodes, func(n bootstrap.Node) bool {
				return node.IsControlPlane() || n.IsControlPlane() || n.Name == node.Name
			})
			if diff := cmp.Diff(lists.Map(want, describePlace), lists.Map(seen.Nodes, describePlace)); diff != "" {
				t.Errorf("%s on %s (-want +got):\n%s", name, node.Name, diff)
			}
		}
	}
}

func describePlace(n bootstrap.Node) []string {
	return []string{n.Name, n.Pool.Name, n.ProviderID, n.NodeIP(), n.Zone.Region, n.Zone.Zone}
}

func TestAWorkersPartNamesNoOtherWorker(t *testing.T) {
	plan := examplePlan(t, "minimal", withWorkers(2))
	whole, err := Build(plan)
	must(t, err)
	worker, _ := plan.Node("w-x0000")
	files := whole.ForNode(plan, worker)
	if !bytes.Contains(files[topologyFile], []byte(worker.Name)) {
		t.Errorf("its topology is\n%s", files[topologyFile])
	}
	for path, content := range files {
		if bytes.Contains(content, []byte("w-x0001")) {
			t.Errorf("%s names w-x0001", path)
		}
	}
}
