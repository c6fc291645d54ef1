package bootstrap

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// LoadTopology reads a saved topology and checks that it was taken for that cluster's vCenters and folders.
func LoadTopology(file string, cluster *Cluster) (*Topology, error) {
	data, err := input.ReadDump(file)
	if err != nil {
		return nil, err
	}
	document, err := input.OneDocument(file, data)
	if err != nil {
		return nil, err
	}
	if err := checkFormat(document, TopologyKind); err != nil {
		return nil, err
	}
	topology, problems := input.Decode[Topology](document, nil)
	if len(problems) > 0 {
		for i, problem := range problems {
			if problem.Message == input.UnknownKey {
				problems[i].Fix = "if a later release of kubeadm-vsphere wrote this file, use that release; otherwise: " + problem.Fix
			}
		}
		return nil, problems
	}
	if field, message := topology.mismatch(cluster); message != "" {
		return nil, diag.Problems{document.Problem(field, message, "save it again with `kubeadm-vsphere discover --save`")}
	}
	return topology, nil
}

// Matches returns [Problems] if the topology was not read for that cluster's vCenters and folders.
func (t *Topology) Matches(cluster *Cluster) error {
	if field, message := t.mismatch(cluster); message != "" {
		return Problems{{Field: field, Message: message, Fix: "discover the topology again, with this cluster.yaml"}}
	}
	return nil
}

// mismatch says why the topology does not match the cluster's vCenters.
func (t *Topology) mismatch(cluster *Cluster) (field, message string) {
	if len(t.VCenters) != len(cluster.VCenters) {
		return "vcenters", fmt.Sprintf("holds %d vCenters, and cluster.yaml names %d", len(t.VCenters), len(cluster.VCenters))
	}
	for i, vcenter := range cluster.VCenters {
		if field, message := t.VCenters[i].mismatch(cluster, vcenter); message != "" {
			return fmt.Sprintf("vcenters[%d]%s", i, field), message
		}
	}
	return "", ""
}

func (inv *Inventory) mismatch(cluster *Cluster, vcenter VCenter) (field, message string) {
	saved := slices.Sorted(slices.Values(slices.Concat(inv.Folders, inv.MissingFolders)))
	switch {
	case inv.Server != vcenter.Server:
		return ".server", fmt.Sprintf("is %s, and cluster.yaml names %s", inv.Server, vcenter.Server)
	case !slices.Equal(slices.Compact(saved), slices.Sorted(slices.Values(vcenter.Folders))):
		return ".folders", fmt.Sprintf("was taken for the folders %v, and cluster.yaml names %v", saved, vcenter.Folders)
	case len(inv.VMs) == 0:
		return "", "" // the findings say why
	case cluster.CSI != nil && inv.AddonUser == "":
		return "", "was taken without csi in cluster.yaml, so it lacks the VMs' hardware, the datastores and the privileges"
	}
	for _, category := range cluster.TagCategories() {
		if !slices.Contains(inv.Categories, category) && !slices.Contains(inv.MissingCategories, category) {
			return ".categories", fmt.Sprintf("was taken without the tag category %q that cluster.yaml names", category)
		}
	}
	for _, datacenter := range vcenter.Datacenters {
		if !inv.hasDatacenter(datacenter) {
			return ".datacenters", fmt.Sprintf("was taken without the datacenter %q that cluster.yaml names", datacenter)
		}
	}
	for i, vm := range inv.VMs {
		for _, nic := range vm.NICs {
			if j := slices.IndexFunc(nic.Addresses, func(a Address) bool { return a.IP.Zone() != "" || a.IP.Is4In6() }); j >= 0 {
				return fmt.Sprintf(".vms[%d].nics", i), fmt.Sprintf("has %s, which is no plain IP address", nic.Addresses[j].IP)
			}
		}
	}
	return "", ""
}

var unescapePath = strings.NewReplacer("%2f", "/", "%2F", "/", "%5c", `\`, "%5C", `\`, "%25", "%").Replace

// hasDatacenter reports whether discovery searched for a datacenter. A topology records no references, so those pass.
func (inv *Inventory) hasDatacenter(datacenter string) bool {
	return strings.HasPrefix(datacenter, "Datacenter:") || slices.Contains(inv.MissingDatacenters, datacenter) ||
		slices.ContainsFunc(inv.Datacenters, func(found string) bool {
			suffix := path.Join("/", datacenter)
			return strings.HasSuffix(found, suffix) || strings.HasSuffix(unescapePath(found), unescapePath(suffix))
		})
}

// Marshal returns the topology as YAML that LoadTopology reads back.
func (t *Topology) Marshal() ([]byte, error) { return toyaml.Ordered(t) }
