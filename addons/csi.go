package addons

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

const (
	csiDriverName      = "csi.vsphere.vmware.com"
	clusterIDConfigMap = "vsphere-csi-cluster-id"
	maxCSIControllers  = 3
)

// The indexes of containers in the base's workloads.
const (
	driverContainer = iota
	syncerContainer
	provisionerContainer
)

func csiFolder(plan *bootstrap.Plan) (*folder, error) {
	cluster := plan.Cluster
	// The driver's file goes in a Secret, but what is wrong with it should show now.
	if err := append(checkCSIConfig(cluster), checkDatacenters(plan)...).Err(); err != nil {
		return nil, err
	}
	release := releaseFor(csiReleases, cluster.Minor())
	f := baseFolder("csi")
	f.setTags(release.tags())
	if release.feature != "" {
		f.addPatch("features.yaml", "ConfigMap", "internal-feature-states."+csiDriverName, []operation{set("/data/"+release.feature, "false")})
	}
	if release.volumeLimitInEnv {
		f.addPatch("node-settings.yaml", "DaemonSet", "vsphere-csi-node",
			appendTo(container(driverContainer, "env"), corev1.EnvVar{Name: "MAX_VOLUMES_PER_NODE", Value: "59"}))
	}

	settings, err := vcenterAccessPatch(f, plan, client{namespace: CSINamespace, containers: []int{driverContainer, syncerContainer}})
	if err != nil {
		return nil, err
	}
	settings = append(settings, set("/spec/replicas", min(max(len(plan.ControlPlanes()), 1), maxCSIControllers)))
	if len(cluster.CSICategories()) > 0 {
		settings = append(settings, appendTo(container(provisionerContainer, "args"), "--feature-gates=Topology=true", "--strict-topology")...)
	}
	// With several vCenters, one part of the syncer trusts only the system's authorities. This adds the CA files to those.
	if len(cluster.VCenters) > 1 && slices.ContainsFunc(cluster.VCenters, func(v bootstrap.VCenter) bool { return v.CAFile != "" }) {
		settings = append(settings, appendTo(container(syncerContainer, "env"), corev1.EnvVar{Name: "SSL_CERT_DIR", Value: caFolder})...)
	}
	f.addPatch("controller-settings.yaml", "Deployment", CSIControllerName, settings)

	if csi := cluster.CSI; csi.ClusterIDInConfigMap && csi.ClusterID != "" {
		id := configMap(CSINamespace, clusterIDConfigMap, map[string]string{"clusterID": csi.ClusterID})
		id.Immutable = new(true)
		addTyped(f, "cluster-id.yaml", id)
	}
	classes, err := storageClasses(plan)
	if len(classes) > 0 {
		addTyped(f, "storage-classes.yaml", classes...)
	}
	return f, err
}

// checkDatacenters checks that the driver's file, made from cluster.yaml alone, will name every node's datacenter.
func checkDatacenters(plan *bootstrap.Plan) diag.Problems {
	for i, vcenter := range plan.Cluster.VCenters {
		datacenters := datacentersOf(vcenter)
		for _, node := range plan.Nodes {
			here := node.Inventory != nil && node.Inventory == &plan.Topology.VCenters[i]
			if here && node.VM.Datacenter != "" && !slices.Contains(datacenters, node.VM.Datacenter) {
				return diag.Problems{kustomize.ProblemAt(plan.Cluster, fmt.Sprintf("vcenters[%d].folders", i),
					"the folders' paths do not show that "+node.VM.Datacenter+" is their datacenter", "add that path to datacenters")}
			}
		}
	}
	return nil
}

func storageClasses(plan *bootstrap.Plan) ([]storagev1.StorageClass, error) {
	var classes []storagev1.StorageClass
	var problems diag.Problems
	for i, wanted := range plan.Cluster.CSI.StorageClasses {
		class := storagev1.StorageClass{
			TypeMeta:          metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"},
			ObjectMeta:        metav1.ObjectMeta{Name: wanted.Name},
			Provisioner:       csiDriverName,
			Parameters:        map[string]string{},
			ReclaimPolicy:     new(cmp.Or(wanted.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)),
			VolumeBindingMode: new(cmp.Or(wanted.VolumeBindingMode, storagev1.VolumeBindingWaitForFirstConsumer)),
			// The driver cannot grow file volumes.
			AllowVolumeExpansion: new(!strings.HasPrefix(wanted.FSType, "nfs")),
		}
		if wanted.Default {
			class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
		}
		if wanted.StoragePolicy != "" {
			class.Parameters["storagepolicyname"] = wanted.StoragePolicy
		}
		if wanted.FSType != "" {
			class.Parameters["csi.storage.k8s.io/fstype"] = wanted.FSType
		}
		if wanted.Datastore != "" && plan.Topology != nil {
			url, problem := datastoreURL(plan, wanted.Datastore)
			if problem != nil {
				problems = append(problems,
					kustomize.ProblemAt(plan.Cluster, fmt.Sprintf("csi.storageClasses[%d].datastore", i), problem.Message, problem.Fix))
			}
			class.Parameters["datastoreurl"] = url
		}
		classes = append(classes, class)
	}
	return classes, problems.Err()
}

// datastoreURL finds a datastore by name or path.
func datastoreURL(plan *bootstrap.Plan, wanted string) (string, *diag.Problem) {
	var urls, paths, names []string
	for _, inventory := range plan.Topology.VCenters {
		for _, datastore := range inventory.Datastores {
			names = append(names, datastore.Name)
		}
	}
	for _, datastore := range plan.DatastoresCalled(wanted) {
		urls, paths = append(urls, datastore.URL), append(paths, datastore.Path)
	}
	switch urls = lists.SortedSet(urls); len(urls) {
	case 0:
		fix := "check the name, and that the account may see the datastore"
		if len(names) > 0 {
			fix = input.Suggest(wanted, lists.SortedSet(names))
		}
		return "", &diag.Problem{Message: fmt.Sprintf("no host of a node mounts a datastore %q", wanted), Fix: fix}
	case 1:
		return urls[0], nil
	}
	return "", &diag.Problem{
		Message: fmt.Sprintf("%d datastores are called %q", len(urls), wanted),
		Fix:     "give the path of one: " + strings.Join(paths, ", "),
	}
}
