package upgrade

import (
	"fmt"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

const (
	// inTreeOff is the release that turns the in-tree provider off, and inTreeVolumesOff the one that hands its volumes to CSI.
	inTreeOff        = 29
	inTreeVolumesOff = 25

	inTreeProvisioner = "kubernetes.io/vsphere-volume"

	migrateFix = "run `kubeadm-vsphere migrate`, and then `kubeadm-vsphere migrate node` on every node"
)

func (p *planner) checkInTreeProvider() {
	var places []string
	for _, node := range p.Files {
		if flag := node.Flag("cloud-provider"); flag.Value == "vsphere" {
			places = append(places, node.place(flag.Source))
		}
	}
	for _, component := range controlplane.Components() {
		if p.config != nil && p.config.Args(component).Value("cloud-provider") == "vsphere" {
			places = append(places, configPlace(component))
		}
	}
	for _, pod := range p.staticPods() {
		if pod.Args().Value("cloud-provider") == "vsphere" {
			places = append(places, pod.place)
		}
	}
	if len(places) == 0 || p.minor < inTreeOff {
		return
	}
	p.inTree = true
	fix := migrateFix
	if p.minor == inTreeOff {
		fix = "on 1.29, " + fix + ". To get there, give the kubelet and the control plane " +
			"--feature-gates=DisableCloudProviders=false,DisableKubeletCloudCredentialProviders=false, and upgrade with kubeadm itself"
	}
	p.add(checks.InTreeProvider.Finding("--cloud-provider", "is vsphere in "+term.List(places)+": 1.29 turns that in-tree provider off, 1.30 removes it, and they then do not start", fix))
}

// foldIntoInTree drops the findings about what `migrate` removes along with that provider: they have the same cause.
func (p *planner) foldIntoInTree() {
	subjects := append([]string{"--cloud-provider", "--cloud-config", "--external-cloud-volume-plugin"}, controlplane.InTreeGates...)
	p.Findings = slices.DeleteFunc(p.Findings, func(f bootstrap.Finding) bool {
		return p.inTree && f.Check != checks.InTreeProvider.ID && slices.Contains(subjects, f.Subject)
	})
}

func (p *planner) checkVolumes() {
	if p.unseen("volumes", p.objects.Unread(kube.Volumes), "in-tree volumes"); p.minor >= inTreeVolumesOff {
		p.add(UnservedVolumes(p.objects)...)
	}
}

// UnservedVolumes reports in-tree vSphere volumes and classes, unless the CSI driver is there to take their calls.
func UnservedVolumes(objects *kube.Snapshot) bootstrap.Findings {
	var names, users []string
	use := func(kind, name string) { names, users = append(names, name), append(users, kind+" "+name) }
	for _, volume := range objects.Volumes {
		if volume.Spec.VsphereVolume != nil {
			use("PersistentVolume", volume.Name)
		}
	}
	for _, class := range objects.StorageClasses {
		if class.Provisioner == inTreeProvisioner {
			use("StorageClass", class.Name)
		}
	}
	for _, pod := range objects.Pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.VsphereVolume != nil {
				use("Pod", pod.Namespace+"/"+pod.Name)
			}
		}
	}
	why := whyNoCSI(objects)
	if len(names) == 0 || why == "" {
		return nil
	}
	return bootstrap.Findings{checks.InTreeVolumes.Finding(names[0],
		fmt.Sprintf("the in-tree vSphere volume plugin is used by %s. From 1.25 on only the CSI driver serves it, and %s", term.List(slices.Compact(users)), why),
		"add `csi: {clusterID: ...}` to cluster.yaml, with a new ID that is unique in the vCenter, run `kubeadm-vsphere apply` "+
			"(`migrate`, while the in-tree provider runs), and wait until the driver runs on every node")}
}

// whyNoCSI says what speaks against a working CSI driver, or is empty.
func whyNoCSI(objects *kube.Snapshot) string {
	controller := objects.CSIController()
	declared := slices.ContainsFunc(objects.CSIDrivers, func(driver storagev1.CSIDriver) bool { return driver.Name == kube.CSIDriverName })
	var without []string
	for _, node := range objects.CSINodes {
		if !slices.ContainsFunc(node.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool { return driver.Name == kube.CSIDriverName }) {
			without = append(without, node.Name)
		}
	}
	// A dump may lack the controller by chance, and then the driver's other traces count.
	traces := objects.Client() == nil && (declared || len(without) < len(objects.CSINodes))
	switch {
	case controller == nil && !traces:
		return "no such driver was found"
	case controller != nil && controller.HasStatus && controller.Ready == 0:
		return "its controller has no ready pod"
	case len(without) > 0:
		return "it is not registered on " + term.List(without)
	}
	return ""
}

func (p *planner) checkRegistries() {
	const fix = "let `kubeadm-vsphere apply --adopt` replace it, or point it at registry.k8s.io or a mirror"
	p.unseen("images", p.objects.Unread(kube.DaemonSets), "the addons' images")
	for _, workload := range p.objects.Workloads() {
		if images := workload.GoneImages(); len(images) > 0 {
			p.add(checks.ImageRegistryGone.Finding(workload.Name,
				fmt.Sprintf("%s runs %s, whose registry was deleted: a pod that a drain moves to another node cannot start", workload, strings.Join(images, ", ")), fix))
		}
	}
	if p.config != nil && strings.HasPrefix(p.config.Text("imageRepository"), "k8s.gcr.io") {
		p.add(checks.ImageRegistryGone.As(bootstrap.SeverityWarning).Finding("imageRepository",
			"is k8s.gcr.io in "+controlplane.ConfigName+", a registry that has been frozen since 2023", "set it to registry.k8s.io with `kubectl -n kube-system edit configmap kubeadm-config`"))
	}
}
