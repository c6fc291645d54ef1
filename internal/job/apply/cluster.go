package apply

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

func needsAdmin(err error) error {
	return diag.WithFix(err, "use a kubeconfig with the rights of a cluster administrator")
}

// checkKubeadm refuses a cluster that kubeadm did not make.
func (c *comparison) checkKubeadm(context.Context) error {
	if _, err := c.live.KubeadmConfig(); errors.Is(err, kube.ErrNotFound) {
		return identity.NotKubeadms(c.client.Config.Host, c.cluster)
	} else if err != nil {
		return needsAdmin(err)
	}
	_, err := c.live.KubeadmSettings()
	return err
}

// checkVersion refuses addons for a later minor release than that of the oldest API server.
func (c *comparison) checkVersion(ctx context.Context) error {
	if c.Addons == nil && c.JoinConfig == nil {
		return nil
	}
	answering, err := c.client.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return fmt.Errorf("ask for the API server's version: %w", err)
	}
	subject, oldest := c.client.Config.Host, answering.GitVersion
	for _, pod := range c.podsOf("kube-apiserver") {
		if tag := kube.ImageTag(pod.Spec.Containers[0].Image); release.IsBefore(tag, oldest) {
			subject, oldest = pod.Spec.NodeName, tag
		}
	}
	if release.IsBefore(oldest, fmt.Sprintf("1.%d", c.cluster.Minor())) {
		c.note(checks.VersionSkew.Finding(subject,
			fmt.Sprintf("runs the API server of %s, and the addons and node files are those for %s", oldest, c.cluster.KubernetesVersion),
			"upgrade every control plane first, with `kubeadm-vsphere upgrade`; or set kubernetesVersion to what runs"))
	}
	return nil
}

func (c *comparison) checkInTree(context.Context) error {
	if !c.RefuseInTree || c.Addons == nil {
		return nil
	}
	for _, pod := range c.podsOf("kube-controller-manager") {
		if manifest.Flag(&pod.Spec.Containers[0], "cloud-provider") == "vsphere" {
			c.note(checks.InTreeProvider.Finding(pod.Spec.NodeName,
				"runs the in-tree vSphere provider, beside which the external one must not be installed",
				"move the cluster over with `kubeadm-vsphere migrate`"))
		}
	}
	return nil
}

// podsOf returns the pods of a control plane component.
func (c *comparison) podsOf(component string) (pods []*corev1.Pod) {
	for i := range c.live.Pods {
		if pod := &c.live.Pods[i]; pod.Namespace == metav1.NamespaceSystem && pod.Labels["component"] == component {
			pods = append(pods, pod)
		}
	}
	return pods
}
