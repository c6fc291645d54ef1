package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

const runApply = "run `kubeadm-vsphere apply`, or change cluster.yaml to match"

func (e *exam) checkDrift() {
	recorded, err := e.objects.NodeIDs()
	if err != nil && !kube.IsNotInDump(err) {
		e.skip(kube.NodeIDsName, err, "the record by which recover finds the VM of a deleted Node")
	}
	for _, n := range e.unexplained() {
		e.zoneDrift(n)
		if id := recorded[n.Name]; id != "" && n.Spec.ProviderID != "" && !strings.EqualFold(id, n.Spec.ProviderID) {
			e.raise(checks.Drift, n.Name, "run `kubeadm-vsphere apply`", "ConfigMap %s/%s has %s for it and the Node has %s; recover refuses while they differ",
				kube.Namespace, kube.NodeIDsName, id, n.Spec.ProviderID)
		}
	}
	if e.declared == nil {
		return
	}
	e.versionDrift()
	e.addonDrift()
	if e.planned != nil && e.objects.Unread(kube.Nodes) == nil {
		e.memberDrift()
	}
}

func (e *exam) zoneDrift(n *node) {
	if e.effective.Zones == nil || n.vm == nil || n.waiting() {
		return
	}
	tagged, ok := n.vm.inventory.ProviderZone(n.vm.VM, *e.effective.Zones)
	labelled := bootstrap.Zone{Region: n.Labels[corev1.LabelTopologyRegion], Zone: n.Labels[corev1.LabelTopologyZone]}
	relabel := fmt.Sprintf("kubectl label --overwrite node %s %s=REGION %s=ZONE", n.Name, corev1.LabelTopologyRegion, corev1.LabelTopologyZone)
	switch {
	case !ok || tagged == labelled:
	case labelled == bootstrap.Zone{}:
		e.raise(checks.Drift, n.Name, relabel,
			"has no zone labels, and vCenter's tags say %q and %q; the cloud provider looks them up only while a Node has the taint %s",
			tagged.Region, tagged.Zone, kube.TaintUninitialized)
	default:
		e.raise(checks.Drift, n.Name, "move the VM back, or "+relabel,
			"is labelled with region %q and zone %q, and vCenter's tags say %q and %q; the cloud provider writes these labels only once",
			labelled.Region, labelled.Zone, tagged.Region, tagged.Zone)
	}
}

func (e *exam) versionDrift() {
	wanted := strings.TrimPrefix(e.declared.KubernetesVersion, "v")
	var others []string
	for _, n := range e.nodes {
		if running := n.Status.NodeInfo.KubeletVersion; running != "" && strings.TrimPrefix(running, "v") != wanted {
			others = append(others, n.Name+" ("+running+")")
		}
	}
	if len(others) > 0 {
		e.raise(checks.Drift, "kubernetesVersion", "finish the upgrade (`kubeadm-vsphere upgrade plan`), or change cluster.yaml to match",
			"is v%s in cluster.yaml, and these kubelets differ: %s", wanted, term.List(others))
	}
}

func (e *exam) addonDrift() {
	releases := addons.Versions(e.declared)
	for _, a := range e.addons() {
		wanted := map[*addon]string{e.provider: releases.Provider, e.csi: releases.CSI}[a]
		if a.Tag() != "" && wanted != "" && a.Tag() != wanted {
			e.raise(checks.Drift, a.subject(), runApply, "%s runs %s, and cluster.yaml stands for %s", a.reader, a.Tag(), wanted)
		}
		var has, declared []string
		for _, entry := range a.vcenters() {
			has = append(has, strings.ToLower(bootstrap.VCenter{Server: entry.Server, Port: entry.Port}.HostPort()))
		}
		for _, server := range e.declared.VCenters {
			declared = append(declared, strings.ToLower(server.HostPort()))
		}
		if slices.Sort(has); a.configured() && !slices.Equal(has, slices.Sorted(slices.Values(declared))) {
			e.raise(checks.Drift, a.fileSubject(), runApply, "%s uses the vCenters [%s] and cluster.yaml names [%s]; its login and trust are checked only for a server that both name",
				a.reader, strings.Join(has, ", "), strings.Join(declared, ", "))
		}
	}
	if e.provider.configured() {
		if zones := e.provider.config.Zones; e.declared.Zones != nil && zones != *e.declared.Zones || e.declared.Zones == nil && zones != (bootstrap.Zones{}) {
			e.raise(checks.Drift, "zones", runApply, "the cloud provider has the categories %q and %q, unlike cluster.yaml", zones.RegionCategory, zones.ZoneCategory)
		}
	}
	switch declared := e.declared.CSI; {
	case declared != nil && e.csi == nil && e.objects.Unread(kube.Deployments) == nil:
		e.raise(checks.Drift, "csi", runApply, "is set in cluster.yaml, and the cluster has no CSI controller")
	case declared == nil && e.csi != nil:
		e.raise(checks.Drift, "csi", "add csi to cluster.yaml; `kubeadm-vsphere config import` reads the driver's settings", "%s runs, and cluster.yaml has no csi", e.csi)
	case declared != nil && e.csi.configured() && !declared.ClusterIDInConfigMap && declared.ClusterID != e.csi.config.ClusterID:
		e.raise(checks.Drift, "csi.clusterID", "change cluster.yaml to match, since the volumes carry the driver's",
			"is %q in cluster.yaml and %q in %s", declared.ClusterID, e.csi.config.ClusterID, e.csi.file)
	}
}

// memberDrift compares the Nodes with the nodes that cluster.yaml plans.
func (e *exam) memberDrift() {
	planned := map[*bootstrap.VM]bootstrap.Node{}
	for _, member := range e.planned.Nodes {
		planned[member.VM] = member
	}
	for _, n := range e.nodes {
		if n.vm == nil {
			continue
		}
		member, ok := planned[n.vm.VM]
		delete(planned, n.vm.VM)
		if ok && !n.explained {
			e.nodeDrift(n, member)
		} else if !n.explained && n.vm.inFolders && e.declared.PoolOf(n.vm.Name) == nil {
			e.raise(checks.Drift, n.Name, "add the VM to a pool's vms", "its VM %s matches no pool of cluster.yaml", n.vm.Path)
		}
	}
	var absent []string
	for vm := range planned {
		absent = append(absent, vm.Name)
	}
	if slices.Sort(absent); len(absent) > 0 {
		e.raise(checks.Drift, "pools", "run `kubeadm-vsphere join` on each, or move it out of the cluster's folders", "these VMs are in a pool and have no Node: %s", term.List(absent))
	}
}

func (e *exam) nodeDrift(n *node, member bootstrap.Node) {
	has := kube.ProvidedIPs(n.Node)
	moves := len(has) > 0 && !slices.Equal(has, member.IPs)
	if len(has) == 0 {
		has = kube.InternalIPs(n.Node)
		moves = len(has) > 0 && len(notIn(has, member.IPs)) == len(member.IPs)
	}
	if member.Name != n.Name || moves {
		e.raise(checks.Drift, n.Name, fmt.Sprintf("pin what it has in cluster.yaml: nodes: [{vm: %q, name: %s, ips: [%s]}]", n.vm.Name, n.Name, list(has)),
			"cluster.yaml would make its VM the Node %s with the address %s", member.Name, list(member.IPs))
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
		e.raise(checks.Drift, n.Name, runApply, "lacks %s of its pool %s", strings.Join(lacking, ", "), member.Pool.Name)
	}
}
