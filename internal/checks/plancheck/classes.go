package plancheck

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

const csiDriverName = "csi.vsphere.vmware.com"

// BuiltClasses is [StorageClasses] for those among the built addons, where patches and manifests have had their say.
func BuiltClasses(plan *bootstrap.Plan, objects []*manifest.Object) bootstrap.Findings {
	var classes []storagev1.StorageClass
	for _, object := range objects {
		var class storagev1.StorageClass
		// One with a field of the wrong type is for the API server to refuse.
		if id := object.ID(); id.Group == storagev1.GroupName && id.Kind == "StorageClass" && object.Into(&class) == nil {
			classes = append(classes, class)
		}
	}
	return StorageClasses(plan, classes...)
}

// StorageClasses judges the datastore and the storage policy of each class, built or live. It skips the classes of
// other provisioners, and all for a plan without CSI. The plan's topology must hold every vCenter of the driver.
func StorageClasses(plan *bootstrap.Plan, classes ...storagev1.StorageClass) bootstrap.Findings {
	if plan.Cluster.CSI == nil || len(members(plan)) == 0 {
		return nil
	}
	var findings bootstrap.Findings
	all, known := segments(plan), datastores(plan)
	for _, class := range classes {
		if class.Provisioner != csiDriverName {
			continue
		}
		// The driver reads keys in any letter case.
		parameters := map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(class.Parameters)) {
			parameters[strings.ToLower(key)] = class.Parameters[key]
		}
		url := strings.TrimSpace(parameters["datastoreurl"])
		if fsType := cmp.Or(parameters["csi.storage.k8s.io/fstype"], parameters["fstype"]); fsType == "nfs" || fsType == "nfs4" {
			findings = append(findings, fileDatastore(class.Name, url, known)...)
		} else if url != "" {
			findings = append(findings, blockDatastore(class.Name, url, known, all)...)
		}
		if policy := parameters["storagepolicyname"]; policy != "" {
			findings = append(findings, storagePolicy(class.Name, policy, plan.Topology)...)
		}
	}
	return findings
}

// blockDatastore wants a class's datastore to be on every host of at least one segment.
func blockDatastore(class, url string, known []bootstrap.Datastore, all map[string]segment) bootstrap.Findings {
	var lacking []string
	for _, hosts := range all {
		if len(hosts.lacking(url)) == 0 {
			return nil
		}
		lacking = append(lacking, hosts.lacking(url)...)
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(all)), segment.sharesAny) {
		return nil // reported as the cause for all classes
	}
	i := slices.IndexFunc(known, func(d bootstrap.Datastore) bool { return d.URL == url })
	if i < 0 {
		return bootstrap.Findings{checks.DatastoreNotShared.Finding(class,
			fmt.Sprintf("the StorageClass's datastoreurl %q %s, so its claims stay Pending", url, notMounted),
			"use one of: "+term.List(lists.Map(known, func(d bootstrap.Datastore) string { return d.URL + " (" + d.Name + ")" })))}
	}
	return bootstrap.Findings{checks.DatastoreNotShared.Finding(class,
		fmt.Sprintf("the StorageClass's datastore %q is not mounted on %s, so its claims stay Pending",
			known[i].Name, term.List(lists.SortedSet(lacking))),
		"mount it there, or choose a datastore that all those hosts share")}
}

// fileDatastore wants vSAN. The nodes reach a file volume over NFS, so their hosts need not share its datastore.
func fileDatastore(class, url string, known []bootstrap.Datastore) bootstrap.Findings {
	usable := lists.Filter(known, func(d bootstrap.Datastore) bool { return url == "" || d.URL == url })
	mayBeVSAN := func(d bootstrap.Datastore) bool { return d.Type == "" || strings.EqualFold(d.Type, "vsan") }
	var problem string
	switch {
	case len(known) == 0 || slices.ContainsFunc(usable, mayBeVSAN):
		return nil
	case url == "":
		problem = "no datastore of the nodes' hosts is vSAN"
	case len(usable) > 0:
		problem = fmt.Sprintf("its datastore %q is of the type %s", usable[0].Name, usable[0].Type)
	case strings.Contains(url, "/vsan:"):
		return bootstrap.Findings{checks.NotChecked.Finding(class,
			fmt.Sprintf("no node's host mounts the StorageClass's datastoreurl %q\nnot checked: whether that datastore exists", url), "")}
	default:
		problem = fmt.Sprintf("its datastoreurl %q is not that of a vSAN datastore", url)
	}
	return bootstrap.Findings{checks.FileVolumesWithoutVSAN.Finding(class,
		fmt.Sprintf("the StorageClass is for file (NFS) volumes, which the driver makes only on vSAN, and %s", problem),
		"name a vSAN datastore whose cluster has the file service on; or use ext4 or xfs, for volumes that one node mounts at a time")}
}

// storagePolicy wants a policy of that very name in any vCenter, since the driver tries each in turn.
func storagePolicy(class, policy string, topology *bootstrap.Topology) bootstrap.Findings {
	var known, unread []string
	for _, inventory := range topology.VCenters {
		known = append(known, inventory.StoragePolicies...)
		if len(inventory.StoragePolicies) == 0 {
			unread = append(unread, inventory.Server)
		}
	}
	if slices.Contains(known, policy) {
		return nil
	}
	if len(unread) > 0 {
		return bootstrap.Findings{checks.NotChecked.Finding(class,
			fmt.Sprintf("the storage policies of %s were not read\nnot checked: whether the policy %q exists", term.List(unread), policy),
			"give this account StorageProfile.View on the vCenter, and check that its service sps runs; then save a saved topology again")}
	}
	known = lists.SortedSet(known)
	fix := "create it, or use one of: " + term.List(known)
	if nearest := input.Nearest(policy, known); nearest != "" {
		fix = fmt.Sprintf("create it, or write %q; letter case counts", nearest)
	}
	return bootstrap.Findings{checks.StoragePolicyNotFound.Finding(class,
		fmt.Sprintf("the StorageClass's storage policy %q does not exist in vCenter, so its claims stay Pending", policy), fix)}
}
