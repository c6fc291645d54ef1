package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func (d *diagnosis) checkDrift() {
	recorded, err := d.objects.NodeIDs()
	if err != nil && !kube.IsNotInDump(err) {
		d.notChecked(kube.NodeIDsName, err, "the record by which recover finds the VM of a deleted Node")
	}
	csiLabels := d.csiLabels()
	for _, n := range d.unexplained() {
		d.zoneDrift(n)
		d.csiZoneDrift(n, csiLabels)
		if id := recorded[n.Name]; id != "" && identity.HasOtherProviderID(n.Node, id) {
			d.add(checks.Drift.Finding(n.Name,
				fmt.Sprintf("ConfigMap %s/%s has %s for it and the Node has %s; recover refuses while they differ",
					kube.Namespace, kube.NodeIDsName, id, n.Spec.ProviderID),
				d.runApply()))
		}
	}
	if d.declared == nil {
		return
	}
	d.versionDrift()
	d.addonDrift()
	d.flannelDrift()
	if d.planned != nil && d.objects.Unread(kube.Nodes) == nil {
		d.memberDrift()
	}
}

func (d *diagnosis) zoneDrift(n *node) {
	if d.effective.Zones == nil || n.vm == nil || n.waiting() {
		return
	}
	tagged, ok := n.vm.inventory.ProviderZone(n.vm.VM, *d.effective.Zones)
	labelled := bootstrap.Zone{Region: n.Labels[corev1.LabelTopologyRegion], Zone: n.Labels[corev1.LabelTopologyZone]}
	relabel := fmt.Sprintf("kubectl label --overwrite node %s %s=REGION %s=ZONE", n.Name, corev1.LabelTopologyRegion, corev1.LabelTopologyZone)
	switch {
	case !ok || tagged == labelled:
	case labelled == bootstrap.Zone{}:
		d.add(checks.Drift.Finding(n.Name,
			fmt.Sprintf("has no zone labels, and vCenter's tags say %q and %q; "+
				"the cloud provider looks them up only while a Node has the taint %s",
				tagged.Region, tagged.Zone, wellknown.TaintUninitialized),
			relabel))
	default:
		d.add(checks.Drift.Finding(n.Name,
			fmt.Sprintf("is labelled with region %q and zone %q, and vCenter's tags say %q and %q; "+
				"the cloud provider writes these labels only once",
				labelled.Region, labelled.Zone, tagged.Region, tagged.Zone),
			"move the VM back, or "+relabel))
	}
}

func (d *diagnosis) versionDrift() {
	wanted := strings.TrimPrefix(d.declared.KubernetesVersion, "v")
	var others []string
	for _, n := range d.nodes {
		if running := n.Status.NodeInfo.KubeletVersion; running != "" && strings.TrimPrefix(running, "v") != wanted {
			others = append(others, n.Name+" ("+running+")")
		}
	}
	if len(others) > 0 {
		d.add(checks.Drift.Finding("kubernetesVersion",
			fmt.Sprintf("is v%s in cluster.yaml, and these kubelets differ: %s", wanted, term.List(others)),
			"finish the upgrade (`kubeadm-vsphere upgrade plan`), or change cluster.yaml to match"))
	}
}

func (d *diagnosis) flannelDrift() {
	const subject = "network.plugin"
	switch running, wanted := d.objects.Flannel(), addons.FlannelVersion(d.declared); {
	case d.declared.Network.Plugin == "" && running != nil:
		d.add(checks.Drift.Finding(subject, fmt.Sprintf("is not set in cluster.yaml, and %s runs", running), "set it to flannel"))
	case d.declared.Network.Plugin == "":
	case running == nil && d.absenceCounts(kube.DaemonSets):
		d.add(checks.Drift.Finding(subject, "is flannel in cluster.yaml, and the cluster lacks the built-in Flannel", d.driftFix()))
	case running != nil && running.Tag() != wanted:
		d.add(checks.Drift.Finding(subject, fmt.Sprintf("Flannel runs %s, and cluster.yaml stands for %s", running.Tag(), wanted), d.driftFix()))
	}
}

func (d *diagnosis) addonDrift() {
	releases := addons.Versions(d.declared)
	for _, a := range d.addons() {
		wanted := map[*addon]string{d.provider: releases.Provider, d.csi: releases.CSI}[a]
		fix := d.driftFix()
		if release.IsBefore(wanted, a.Tag()) {
			fix = "bring kubernetesVersion up to date in cluster.yaml, or name that release under images; an addon is not taken back"
		}
		if a.Tag() != "" && wanted != "" && a.Tag() != wanted {
			d.add(checks.Drift.Finding(a.subject(),
				fmt.Sprintf("%s runs %s, and cluster.yaml stands for %s", a.reader, a.Tag(), wanted),
				fix))
		}
		var has, declared []string
		for _, entry := range a.vcenters() {
			has = append(has, strings.ToLower(bootstrap.VCenter{Server: entry.Server, Port: entry.Port}.HostPort()))
		}
		for _, server := range d.declared.VCenters {
			declared = append(declared, strings.ToLower(server.HostPort()))
		}
		slices.Sort(has)
		if a.configured() && !slices.Equal(has, slices.Sorted(slices.Values(declared))) {
			d.add(checks.Drift.Finding(a.fileSubject(),
				fmt.Sprintf("%s uses the vCenters [%s] and cluster.yaml names [%s]; "+
					"its login and trust are checked only for a server that both name",
					a.reader, strings.Join(has, ", "), strings.Join(declared, ", ")),
				d.driftFix()))
		}
	}
	if d.provider.configured() {
		if zones := d.provider.config.Zones; zones != *cmp.Or(d.declared.Zones, &bootstrap.Zones{}) {
			d.add(checks.Drift.Finding("zones",
				fmt.Sprintf("the cloud provider has the categories %q and %q, unlike cluster.yaml", zones.RegionCategory, zones.ZoneCategory),
				d.driftFix()))
		}
	}
	switch declared := d.declared.CSI; {
	case declared != nil && d.csi == nil && d.objects.Unread(kube.Deployments) == nil:
		d.add(checks.Drift.Finding("csi", "is set in cluster.yaml, and the cluster has no CSI controller", d.driftFix()))
	case declared == nil && d.csi != nil:
		d.add(checks.Drift.Finding("csi",
			fmt.Sprintf("%s runs, and cluster.yaml has no csi", d.csi),
			"add csi to cluster.yaml; `kubeadm-vsphere config import` reads the driver's settings"))
	case declared != nil && d.csi.configured() && !declared.ClusterIDInConfigMap && declared.ClusterID != d.csi.config.ClusterID:
		d.add(checks.Drift.Finding("csi.clusterID",
			fmt.Sprintf("is %q in cluster.yaml and %q in %s", declared.ClusterID, d.csi.config.ClusterID, d.csi.file),
			"change cluster.yaml to match, since the volumes carry the driver's"))
	}
}

// memberDrift compares the Nodes with the nodes that cluster.yaml plans.
func (d *diagnosis) memberDrift() {
	planned := map[*bootstrap.VM]bootstrap.Node{}
	for _, member := range d.planned.Nodes {
		planned[member.VM] = member
	}
	for _, n := range d.nodes {
		if n.vm == nil {
			continue
		}
		member, ok := planned[n.vm.VM]
		delete(planned, n.vm.VM)
		if ok && !n.explained {
			d.nodeDrift(n, member)
		} else if !n.explained && n.vm.inFolders && d.declaredPool(n.vm.Name) == nil {
			d.add(checks.Drift.Finding(n.Name,
				fmt.Sprintf("its VM %s matches no pool of cluster.yaml", n.vm.Path),
				"add the VM to a pool's vms"))
		}
	}
	var absent []string
	for vm := range planned {
		absent = append(absent, vm.Name)
	}
	slices.Sort(absent)
	if len(absent) > 0 {
		d.add(checks.Drift.Finding("pools",
			fmt.Sprintf("these VMs are in a pool and have no Node: %s", term.List(absent)),
			"run `kubeadm-vsphere join` on each, after `host reset` if it was a node before; "+
				"or destroy it, or move it out of the cluster's folders"))
	}
}

func (d *diagnosis) nodeDrift(n *node, member bootstrap.Node) {
	has := kube.ProvidedIPs(n.Node)
	moves := len(has) > 0 && !slices.Equal(has, member.IPs)
	if len(has) == 0 {
		has = kube.InternalIPs(n.Node)
		moves = len(has) > 0 && len(notIn(has, member.IPs)) == len(member.IPs)
	}
	if member.Name != n.Name || moves {
		d.add(checks.Drift.Finding(n.Name,
			fmt.Sprintf("cluster.yaml would make its VM the Node %s with the address %s", member.Name, list(member.IPs)),
			fmt.Sprintf("pin what it has in cluster.yaml: nodes: [{vm: %q, name: %s, ips: [%s]}]", n.vm.Name, n.Name, list(has))))
	}
	var lacking []string
	for _, key := range slices.Sorted(maps.Keys(member.Pool.Labels)) {
		if value, has := n.Labels[key]; !has || value != member.Pool.Labels[key] {
			lacking = append(lacking, "the label "+key+"="+member.Pool.Labels[key])
		}
	}
	for _, taint := range member.Pool.Taints {
		if !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == taint.Key && t.Value == taint.Value && t.Effect == taint.Effect
		}) {
			lacking = append(lacking, "the taint "+taint.Key)
		}
	}
	if len(lacking) > 0 {
		d.add(checks.Drift.Finding(n.Name,
			fmt.Sprintf("lacks %s of its pool %s", strings.Join(lacking, ", "), member.Pool.Name),
			d.driftFix()))
	}
}
