package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const noMounts = "no volume can be mounted there"

func (d *diagnosis) checkCSINodes() {
	if d.csi != nil && d.csi.broken {
		return // with topology, the node plugin exits while the controller does not answer it
	}
	// registered has an entry for each Node with a CSINode.
	registered := map[string]bool{}
	for _, csiNode := range d.objects.CSINodes {
		registered[csiNode.Name] = slices.ContainsFunc(csiNode.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool {
			return driver.Name == kube.CSIDriverName
		})
	}
	plugin := d.objects.CSINodePlugin()
	if plugin == nil {
		nowhere := len(registered) > 0 && !slices.Contains(slices.Collect(maps.Values(registered)), true)
		if d.csi != nil && (nowhere || d.absenceCounts(kube.DaemonSets)) {
			d.add(checks.CSINodeNotRunning.Finding(d.csi.subject(),
				"the CSI controller runs, and no DaemonSet of the driver's node plugin was found, so no volume can be mounted",
				d.applyFix("install the node plugin")))
		}
		return
	}
	if plugin.Kind != kube.DaemonSets {
		return
	}
	if down := d.outageOf(plugin.Workload, (*node).serving); down != nil {
		d.add(down.finding(checks.CSINodeNotRunning, noMounts))
	}
	d.checkRegistration(plugin.Workload, registered)
}

// checkRegistration finds the nodes whose plugin runs unknown to the kubelet.
func (d *diagnosis) checkRegistration(plugin kube.Workload, registered map[string]bool) {
	running := map[string]*corev1.Pod{}
	for _, pod := range d.objects.PodsOf(plugin) {
		if kube.PodReady(pod) && !d.isNew(pod.CreationTimestamp) {
			running[pod.Spec.NodeName] = pod
		}
	}
	unknown := lists.Filter(d.nodes, func(n *node) bool {
		has, read := registered[n.Name]
		return read && !has && n.serving() && running[n.Name] != nil
	})
	if len(unknown) == 0 {
		return
	}
	d.add(checks.CSINodeNotRunning.Finding(plugin.Namespace+"/"+plugin.Name,
		fmt.Sprintf("%s runs on %s, but the kubelet has not registered the driver, so %s", plugin, term.List(namesOf(unknown)), noMounts),
		podAdvice(running[unknown[0].Name])+"; the plugin's host paths must lie in the kubelet's --root-dir"))
}

// csiLabels returns the label in which the CSI driver puts each tag category.
func (d *diagnosis) csiLabels() map[string]string {
	labels := map[string]string{}
	for _, category := range d.effective.CSICategories() {
		labels[category] = "topology.csi.vmware.com/" + category
	}
	// The driver's older form names a region and a zone, each with a label of its own.
	var zones bootstrap.Zones
	var region, zone string
	switch {
	case len(labels) == 0:
	case d.csi.configured() && len(d.csi.config.TopologyCategories) == 0:
		zones = d.csi.config.Zones
		region = cmp.Or(d.csi.config.TopologyLabels[zones.RegionCategory], corev1.LabelFailureDomainBetaRegion)
		zone = cmp.Or(d.csi.config.TopologyLabels[zones.ZoneCategory], corev1.LabelFailureDomainBetaZone)
	case d.effective.CSI.Topology != nil && d.effective.Zones != nil:
		zones, region, zone = *d.effective.Zones, d.effective.CSI.Topology.RegionLabel, d.effective.CSI.Topology.ZoneLabel
	}
	if zone != "" {
		return map[string]string{zones.RegionCategory: region, zones.ZoneCategory: zone}
	}
	return labels
}

// csiZoneDrift finds a node that was moved after the driver had labelled it. Volumes follow these labels, not the provider's.
func (d *diagnosis) csiZoneDrift(n *node, labels map[string]string) {
	if n.vm == nil {
		return
	}
	tags := n.vm.inventory.CSITopology(n.vm.VM, d.effective.CSICategories())
	var stale, removals []string
	for _, category := range slices.Sorted(maps.Keys(tags)) {
		if key := labels[category]; n.Labels[key] != "" && n.Labels[key] != tags[category] {
			stale = append(stale, fmt.Sprintf("%s=%s where vCenter's tag says %q", key, n.Labels[key], tags[category]))
			removals = append(removals, key+"-")
		}
	}
	if len(stale) == 0 {
		return
	}
	d.add(checks.Drift.Finding(n.Name,
		fmt.Sprintf("has the CSI driver's label %s; pods with volumes of its old place are still sent to it", strings.Join(stale, ", and ")),
		fmt.Sprintf("move the VM back; or drain the node, run `kubectl label node %[1]s %[2]s` and `kubectl delete csinodetopology %[1]s`, "+
			"where the driver keeps its first answer, and delete the driver's pod on the node", n.Name, strings.Join(removals, " "))))
}
