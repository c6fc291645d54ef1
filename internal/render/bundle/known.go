package bundle

import (
	"path/filepath"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// KnownNodes returns the nodes of the bundle in dir, by their VM's UUID.
// A folder without an intact cluster.yaml and topology.yaml has none.
func KnownNodes(dir string) map[string]bootstrap.KnownNode {
	listed, err := readSums(dir, "")
	if err != nil {
		return nil
	}
	intact := func(name string) []byte {
		content, _ := readFile(dir, name) // what cannot be read has another checksum
		return verified(listed, name, content)
	}
	cluster, err := bootstrap.Parse(clusterFile, intact(clusterFile))
	if err != nil || intact(topologyFile) == nil {
		return nil
	}
	topology, err := bootstrap.LoadTopology(filepath.Join(dir, topologyFile), cluster)
	if err != nil {
		return nil
	}
	plan, _ := bootstrap.NewPlan(cluster, topology)
	known := map[string]bootstrap.KnownNode{}
	for _, node := range plan.Nodes {
		known[strings.ToLower(node.VM.UUID)] = bootstrap.KnownNode{
			Name: node.Name, IPs: node.IPs, Subnets: node.Subnets(), Rules: plan.Rules.InternalSubnets,
		}
	}
	return known
}
