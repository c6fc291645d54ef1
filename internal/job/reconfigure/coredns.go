package reconfigure

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/patches"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/threeway"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// builtInDNSPatch gives CoreDNS its toleration. It is no setting of cluster.yaml.
const builtInDNSPatch = patches.CoreDNSDeployment + "+json.yaml"

// patchTexts lists the patches for a target that come from cluster.yaml.
func patchTexts(files map[string]string, target string) []string {
	names := lists.Filter(controlplane.PatchesOf(files, target), func(name string) bool { return name != builtInDNSPatch })
	return lists.Map(names, func(name string) string { return files[name] })
}

func dnsPatches(record applied.ControlPlane) []string {
	return patchTexts(record.Patches, patches.CoreDNSDeployment)
}

func (p *ClusterPlan) coreDNSPatchesDiffer() bool {
	return !slices.Equal(dnsPatches(p.record.Addons), dnsPatches(p.wanted))
}

func (p *ClusterPlan) compareCoreDNSImage() error {
	live := p.objects.Deployment(metav1.NamespaceSystem, CoreDNS)
	if live == nil || mainOf(&live.Spec.Template) == nil || p.config.Text("dns", "disabled") == "true" {
		return nil
	}
	p.coreDNS = live.DeepCopy()
	main := mainOf(&p.coreDNS.Spec.Template)
	image, err := p.addonImage(CoreDNS, main.Image)
	// A patch may name the image itself.
	if err != nil || image == main.Image || strings.Contains(strings.Join(dnsPatches(p.wanted), ""), main.Image) {
		return err
	}
	p.Changes.Add(CoreDNS, describeImage(main.Image, image))
	main.Image = image
	return nil
}

// compareCoreDNSPatches applies to the live Deployment the difference between kubeadm's own with the earlier patches and with today's.
func (p *ClusterPlan) compareCoreDNSPatches(ctx context.Context, kubeadm *generator) error {
	if undo := p.record.Pending; undo != nil && undo.CoreDNS != nil {
		p.Changes.Add(CoreDNS, undoFirst)
	}
	if p.coreDNS == nil || !p.coreDNSPatchesDiffer() {
		return nil
	}
	stock, err := kubeadm.coreDNS(ctx, p.config)
	if err != nil {
		return err
	}
	earlier := map[string]string{}
	maps.Copy(earlier, p.record.Addons.Patches)
	earlier[builtInDNSPatch] = p.wanted.Patches[builtInDNSPatch]
	before, err := patchedSpec(stock, earlier)
	if err != nil {
		return err
	}
	wanted, err := patchedSpec(stock, p.wanted.Patches)
	if err != nil {
		return err
	}
	live, err := patchedSpec(p.coreDNS, nil)
	if err != nil {
		return err
	}

	// The API server has added its defaults, so only what the patches change is looked at.
	sides := threeway.Sides{Stock: before, Before: before, Wanted: wanted, Live: live}
	merged := sides.Merge()
	for _, d := range threeway.Diff(live, merged) {
		p.Changes.Add(CoreDNS, describe(d))
		if d.To != nil && sides.Overwrites(d) {
			p.Findings = append(p.Findings, overwritten(d, "Deployment kube-system/coredns", giveThatValue))
		}
	}
	text, err := toyaml.Edited(merged)
	if err != nil {
		return err
	}
	p.coreDNS.Spec = appsv1.DeploymentSpec{}
	return yaml.Unmarshal(text, &p.coreDNS.Spec)
}

func patchedSpec(deployment *appsv1.Deployment, files map[string]string) (_ *kyaml.Node, err error) {
	for _, name := range controlplane.PatchesOf(files, patches.CoreDNSDeployment) {
		if deployment, err = controlplane.ApplyPatch(deployment, patches.CoreDNSDeployment, name, files[name]); err != nil {
			return nil, diag.Problems{{Field: "patches", Message: "one for the Deployment coredns " + err.Error(), Fix: "correct the patch"}}
		}
	}
	text, err := toyaml.Marshal(deployment.Spec)
	if err != nil {
		return nil, err
	}
	return treeOf(text)
}

func (n *Node) setCoreDNS(ctx context.Context, spec appsv1.DeploymentSpec) error {
	deployments := n.Client.AppsV1().Deployments(metav1.NamespaceSystem)
	return n.Host.Gate.Do("edit Deployment kube-system/coredns", func() error {
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			deployment, err := deployments.Get(ctx, CoreDNS, metav1.GetOptions{})
			if err != nil {
				return err
			}
			deployment.Spec = spec
			_, err = deployments.Update(ctx, deployment, metav1.UpdateOptions{})
			return err
		})
	})
}

// awaitCoreDNS waits until only new pods are left, and as many of them are available as were before, or as are now asked for.
// While undoing, a pod that crashes is one of the failed change.
func (n *Node) awaitCoreDNS(ctx context.Context, available int32, undoing bool) error {
	if n.Host.Gate.DryRun || available == 0 {
		return nil
	}
	n.Progress.Printf("Waiting for CoreDNS's new pods")
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	return wait.Until(ctx, time.Second, func(ctx context.Context) error {
		deployment, err := n.Client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, CoreDNS, metav1.GetOptions{})
		if err != nil {
			return err
		}
		status := deployment.Status
		if status.ObservedGeneration >= deployment.Generation && status.Replicas == status.UpdatedReplicas &&
			status.AvailableReplicas >= min(available, *deployment.Spec.Replicas) {
			return nil
		}
		pods, err := n.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
			LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector),
		})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if undoing || pod.DeletionTimestamp != nil || kube.PodReady(&pod) {
				continue
			}
			if err := n.whyCrashing(ctx, &pod); err != nil {
				return wait.Permanent(err)
			}
		}
		return fmt.Errorf("CoreDNS has %d new pods, and %d available in all", status.UpdatedReplicas, status.AvailableReplicas)
	})
}
