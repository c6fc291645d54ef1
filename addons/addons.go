// Package addons builds what runs in the cluster beside Kubernetes itself: the
// vSphere cloud provider, the CSI driver, their rights and Secrets, kube-vip, Flannel,
// and the user's own manifests. Nothing here reads the disk or the network.
package addons

import (
	"maps"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

// Names that other programs depend on.
const (
	// Namespace holds the cloud provider's Secret and the tool's own state.
	Namespace = "kubeadm-vsphere"
	// ProviderName is the cloud provider's DaemonSet in kube-system.
	ProviderName = "vsphere-cloud-controller-manager"
	// ProviderSecret is the cloud provider's Secret in Namespace.
	ProviderSecret = "vsphere-cloud-secret"
	// CSINamespace holds the CSI driver.
	CSINamespace = "vmware-system-csi"
	// CSIControllerName is the CSI driver's Deployment.
	CSIControllerName = "vsphere-csi-controller"
	// CSISecret is the Secret with the CSI driver's configuration.
	CSISecret = "vsphere-config-secret"
)

// The label on every object of the bases, and on none of the user's.
const managedByLabel, managedByUs = "app.kubernetes.io/managed-by", "kubeadm-vsphere"

// Result is a cluster's addons.
type Result struct {
	// Files is a kustomization that needs no other file, by relative path.
	Files map[string][]byte
	// YAML is what kustomize makes of Files.
	YAML []byte
	// KubeVIP is the static pod for every control plane, or nil. KubeVIPOnNode completes it.
	KubeVIP []byte
	// Images lists the images of YAML and KubeVIP, sorted by source.
	Images []Image
	// Matched says, for each YAML document of the cluster's patches in turn, whether it found an object.
	Matched []bool
	// Findings holds warnings, and an error for each Secret of the user's manifests: Files then holds its content.
	Findings bootstrap.Findings
}

// Build makes the addons of a plan. The same plan gives the same bytes, and they hold no vCenter password.
// The plan must be one that [bootstrap.NewPlan] made.
func Build(plan *bootstrap.Plan) (*Result, error) {
	cluster := plan.Cluster
	patches, err := kustomize.Patches(cluster)
	if err != nil {
		return nil, err
	}
	root, err := addonsRoot(plan)
	if err != nil {
		return nil, err
	}
	built, err := root.build(cluster, patches)
	if err != nil {
		return nil, err
	}
	if err := checkPatched(plan, built); err != nil {
		return nil, err
	}
	result := &Result{
		Files: root.files, YAML: built.yaml, Matched: built.matched,
		Findings: slices.Concat(versionFindings(cluster), trustFindings(cluster), secretFindings(built)),
	}

	images := built.images
	if cluster.ControlPlane.KubeVIP {
		pod, err := buildKubeVIP(cluster, patches)
		if err != nil {
			return nil, err
		}
		result.KubeVIP, images = pod.yaml, append(images, pod.images...)
		for i := range patches {
			result.Matched[i] = result.Matched[i] || pod.matched[i]
		}
	}
	if err := checkOverrides(cluster, images); err != nil {
		return nil, err
	}
	result.Images = distinctImages(images)
	return result, nil
}

// addonsRoot gathers one folder for each addon that the cluster has.
func addonsRoot(plan *bootstrap.Plan) (*folder, error) {
	cluster := plan.Cluster
	parts := map[string]*folder{"namespace": baseFolder("namespace")}
	var err error
	if parts["cloud-provider"], err = providerFolder(plan); err != nil {
		return nil, err
	}
	if cluster.CSI != nil {
		if parts["csi"], err = csiFolder(plan); err != nil {
			return nil, err
		}
	}
	if cluster.Network.Plugin == bootstrap.PluginFlannel {
		if parts["flannel"], err = flannelFolder(cluster); err != nil {
			return nil, err
		}
	}
	if cluster.DynamicKubeletConfig {
		parts["kubelet-agent"] = baseFolder("kubelet-agent")
	}
	if cluster.RecoverWatch {
		if parts["recover-watch"], err = watcherFolder(cluster); err != nil {
			return nil, err
		}
	}
	if cluster.Fencing {
		parts["fencing"] = baseFolder("fencing")
	}
	root := newFolder()
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		root.addFolder(name, parts[name])
	}
	return root, addManifests(root, cluster)
}

// CoreDNSPatch returns the kubeadm patch that lets CoreDNS start before the cloud
// provider has initialised a node. Its file must be named corednsdeployment+json.yaml.
func CoreDNSPatch() []byte {
	patch, _ := base.ReadFile("base/coredns.yaml") // embedded, so it is there
	return patch
}
