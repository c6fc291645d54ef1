package converge

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// cordonAnnotation says that a Node's cordon is up's, so that a later run lifts it. Anybody else's stays.
const cordonAnnotation = "kubeadm-vsphere.dev/cordoned-by-up"

// CordonedByUp reports whether a Node, which may be nil, still has up's cordon.
func CordonedByUp(object *corev1.Node) bool {
	return object != nil && metav1.HasAnnotation(object.ObjectMeta, cordonAnnotation)
}

// CheckDrain finds the pods that a drain would destroy.
func CheckDrain(ctx context.Context, client *kube.Client, name string, options kube.DrainOptions) (bootstrap.Findings, error) {
	reasons, err := client.Undrainable(ctx, name, options)
	if err != nil || len(reasons) == 0 {
		return nil, err
	}
	return bootstrap.Findings{checks.DrainNeeded.Finding(name,
		"must be drained for its upgrade, and holds pods that a drain would destroy: "+strings.Join(reasons, "; "),
		"move or delete them, or allow it with --delete-emptydir-data and --force")}, nil
}

// Drain cordons a worker and marks the cordon in one write, and then evicts its pods within their disruption budgets.
func Drain(ctx context.Context, client *kube.Client, gate *change.Gate, name string, options kube.DrainOptions) error {
	err := client.PatchNode(ctx, gate, "cordon Node "+name, name, func(object *corev1.Node) error {
		if !object.Spec.Unschedulable {
			object.Spec.Unschedulable = true
			metav1.SetMetaDataAnnotation(&object.ObjectMeta, cordonAnnotation, "true")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return client.Drain(ctx, gate, name, options)
}

// Uncordon lifts the cordon that [Drain] has set, and no other.
func Uncordon(ctx context.Context, client *kube.Client, gate *change.Gate, name string) error {
	err := client.PatchNode(ctx, gate, "uncordon Node "+name, name, func(object *corev1.Node) error {
		if CordonedByUp(object) {
			object.Spec.Unschedulable = false
			delete(object.Annotations, cordonAnnotation)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("it stays cordoned: %w", err)
	}
	return nil
}
