package importer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// foundAddon is an addon of the sources, to be compared with the bundle's once the release is known.
type foundAddon struct {
	addon *kube.Addon
	from  place
}

func (f *foundAddon) setOnce(addon *kube.Addon, from place) {
	if f.addon == nil {
		*f = foundAddon{addon, from}
	}
}

// referenceCluster stands in for the imported one, which may still lack values that rendering needs.
const referenceCluster = `apiVersion: ` + bootstrap.APIVersion + `
kind: Cluster
name: reference
kubernetesVersion: v1.%d.0
vcenters: [{server: vc.example.com, folders: [/dc/vm/k8s]}]
controlPlane: {endpoint: 192.0.2.100, kubeVIP: true}
pools: [{name: control-plane, role: control-plane, vms: [cp]}]
csi: {clusterID: reference}
`

// finishAddons compares the CSI driver and kube-vip with those that a bundle has.
func (m *Import) finishAddons() error {
	if m.csi.controller.addon == nil && m.csi.nodePlugin.addon == nil && m.kubeVIP.addon == nil {
		return nil
	}
	rendered, err := m.referenceAddons()
	if err != nil {
		return fmt.Errorf("render the addons to compare with: %w", err)
	}
	m.addCSIOptions(m.csi.controller, rendered.CSIController())
	m.addCSIOptions(m.csi.nodePlugin, rendered.CSINodePlugin())
	m.finishKubeVIP(&rendered.Pods[0].Spec.Containers[0])
	return nil
}

// referenceAddons returns the bundle's addons. Their one Pod is kube-vip.
func (m *Import) referenceAddons() (*kube.Snapshot, error) {
	minor := min(max(cmp.Or(m.cluster.Minor(), release.Newest), release.Oldest), release.Newest)
	cluster, err := bootstrap.Parse("reference", fmt.Appendf(nil, referenceCluster, minor))
	if err != nil {
		return nil, err
	}
	if len(m.cluster.CSICategories()) > 0 {
		cluster.CSI.Topology = &bootstrap.CSITopology{Categories: []string{"zone"}}
	}
	plan, _ := bootstrap.NewPlan(cluster, &bootstrap.Topology{VCenters: []bootstrap.Inventory{{Server: cluster.VCenters[0].Server}}})
	built, err := addons.Build(plan)
	if err != nil {
		return nil, err
	}
	return kube.ParseDump("reference", slices.Concat(built.YAML, []byte("\n---\n"), built.KubeVIP))
}
