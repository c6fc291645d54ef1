package bootstrap

import (
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
)

// LoadTopology reads a saved topology and checks that it was taken for that cluster's vCenters and folders.
func LoadTopology(path string, cluster *Cluster) (*Topology, error) {
	data, err := input.ReadDump(path)
	if err != nil {
		return nil, err
	}
	document, err := input.OneDocument(path, data)
	if err != nil {
		return nil, err
	}
	if err := checkFormat(document, TopologyKind); err != nil {
		return nil, err
	}
	topology, problems := input.Decode[Topology](document, nil)
	if len(problems) > 0 {
		return nil, problems
	}
	if field, message := topology.mismatch(cluster); message != "" {
		return nil, input.Problems{document.Problem(field, message, "save it again with `kubeadm-vsphere discover --save`")}
	}
	return topology, nil
}

// mismatch says why the topology cannot stand in for the cluster's vCenters.
func (t *Topology) mismatch(cluster *Cluster) (field, message string) {
	if len(t.VCenters) != len(cluster.VCenters) {
		return "vcenters", fmt.Sprintf("holds %d vCenters, and cluster.yaml names %d", len(t.VCenters), len(cluster.VCenters))
	}
	for i, vcenter := range cluster.VCenters {
		inventory, field := t.VCenters[i], fmt.Sprintf("vcenters[%d]", i)
		saved := slices.Sorted(slices.Values(slices.Concat(inventory.Folders, inventory.MissingFolders)))
		switch {
		case inventory.Server != vcenter.Server:
			return field + ".server", fmt.Sprintf("is %s, and cluster.yaml names %s", inventory.Server, vcenter.Server)
		case !slices.Equal(slices.Compact(saved), slices.Sorted(slices.Values(vcenter.Folders))):
			return field + ".folders", fmt.Sprintf("was taken for the folders %v, and cluster.yaml names %v", saved, vcenter.Folders)
		case cluster.CSI != nil && inventory.AddonUser == "" && len(inventory.VMs) > 0:
			return field, "was taken without csi in cluster.yaml, so it lacks the VMs' hardware, the datastores and the privileges"
		}
	}
	return "", ""
}
