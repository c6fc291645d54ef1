package rollout

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// AppliedSettings returns, by Node, the cluster's and then the pool's settings of the revision that its agent reports as applied.
// It leaves out a Node with exceptions of its own, and one whose revision the snapshot cannot show, as a dump may not.
func AppliedSettings(ctx context.Context, snapshot *kube.Snapshot, status Status) (map[string][]kubelet.Fields, error) {
	excepted := map[string]bool{}
	for i := range snapshot.Nodes {
		reported, _ := reportOf(&snapshot.Nodes[i]) // the status has the error
		excepted[snapshot.Nodes[i].Name] = reported.Exceptions
	}
	nodesOf := map[string][]string{}
	for _, node := range status.Nodes {
		if node.State == Applied && !excepted[node.Name] {
			nodesOf[node.Active] = append(nodesOf[node.Active], node.Name)
		}
	}
	settings := map[string][]kubelet.Fields{}
	for name, nodes := range nodesOf {
		if err := snapshot.Fetch(ctx, kube.ConfigMaps, kube.Namespace, name); err != nil {
			return nil, err
		}
		configMap, unread := snapshot.ConfigMap(kube.Namespace, name)
		if unread != nil {
			continue
		}
		revision, damaged := readRevision(configMap)
		if damaged != nil {
			continue
		}
		for _, node := range nodes {
			settings[node] = []kubelet.Fields{revision.Cluster, revision.Own}
		}
	}
	return settings, nil
}
