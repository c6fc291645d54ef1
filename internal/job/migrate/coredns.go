package migrate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// TolerateInCoreDNS gives kubeadm's CoreDNS the patch that init and upgrade hand to kubeadm.
// One without tolerations is not kubeadm's, and stays as it is.
func (c Cluster) TolerateInCoreDNS(ctx context.Context) (changed bool, err error) {
	deployments := c.Client.AppsV1().Deployments(metav1.NamespaceSystem)
	coreDNS, err := deployments.Get(ctx, "coredns", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	tolerations := coreDNS.Spec.Template.Spec.Tolerations
	tolerates := func(t corev1.Toleration) bool { return t.Key == kube.TaintUninitialized || t.Key == "" }
	if len(tolerations) == 0 || slices.ContainsFunc(tolerations, tolerates) {
		return false, nil
	}
	patch, err := yaml.YAMLToJSON(addons.CoreDNSPatch())
	if err != nil {
		return false, err
	}
	return true, c.Gate.Do("let Deployment kube-system/coredns tolerate "+kube.TaintUninitialized, func() error {
		_, err := deployments.Patch(ctx, coreDNS.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
		return err
	})
}
