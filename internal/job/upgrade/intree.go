package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/intree"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

const (
	// inTreeOff is the release that turns the in-tree provider off, and inTreeVolumesOff the one that hands its volumes to CSI.
	inTreeOff        = 29
	inTreeVolumesOff = 25

	migrateFix = "run `kubeadm-vsphere migrate`, and then `kubeadm-vsphere migrate node` on every node"
)

func (p *planner) checkInTreeProvider() {
	var places []string
	for _, node := range p.Files {
		if flag := node.Flag("cloud-provider"); flag.Value == "vsphere" {
			places = append(places, fileOn(node.Name, flag.Source))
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
	p.add(checks.InTreeProvider.Finding("--cloud-provider",
		"is vsphere in "+term.List(places)+": 1.29 turns that in-tree provider off, 1.30 removes it, and they then do not start", fix))
}

// foldIntoInTree drops the findings about what `migrate` removes along with that provider: they have the same cause.
func (p *planner) foldIntoInTree() {
	subjects := append([]string{"--cloud-provider", "--cloud-config", "--external-cloud-volume-plugin"}, controlplane.InTreeGates...)
	p.Findings = slices.DeleteFunc(p.Findings, func(f bootstrap.Finding) bool {
		return p.inTree && f.Check != checks.InTreeProvider.ID && slices.Contains(subjects, f.Subject)
	})
}

func (p *planner) checkVolumes() {
	p.reportUnread("volumes", p.objects.Unread(kube.Volumes), "in-tree volumes")
	if p.minor >= inTreeVolumesOff {
		p.add(intree.UnservedVolumes(p.objects)...)
	}
}

func (p *planner) checkRegistries() {
	const fix = "let `kubeadm-vsphere apply --adopt` replace it, or point it at registry.k8s.io or a mirror"
	p.reportUnread("images", p.objects.Unread(kube.DaemonSets), "the addons' images")
	for _, workload := range p.objects.Workloads() {
		if images := workload.GoneImages(); len(images) > 0 {
			p.add(checks.ImageRegistryGone.Finding(workload.Name,
				fmt.Sprintf("%s runs %s, whose registry was deleted: a pod that a drain moves to another node cannot start",
					workload, strings.Join(images, ", ")), fix))
		}
	}
	if p.config != nil && strings.HasPrefix(p.config.Text("imageRepository"), "k8s.gcr.io") {
		p.add(checks.ImageRegistryGone.As(bootstrap.SeverityWarning).Finding("imageRepository",
			"is k8s.gcr.io in "+controlplane.ConfigName+", a registry that has been frozen since 2023",
			"set it to registry.k8s.io with `kubectl -n kube-system edit configmap kubeadm-config`"))
	}
}
