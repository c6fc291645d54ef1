package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

// EditConfigMap creates or updates a ConfigMap, and reports whether it did or, in a dry run, would. edit gets the present one, or
// an empty one without a resource version, and returns the words for the gate. If that changes nothing in a ConfigMap
// that exists, nothing is written. It never overwrites another writer's change: edit is then called again.
func (c *Client) EditConfigMap(
	ctx context.Context, gate *change.Gate, namespace, name string, edit func(*corev1.ConfigMap) (what string, err error),
) (changed bool, err error) {
	configMaps := c.CoreV1().ConfigMaps(namespace)
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultBackoff, raced, func() error {
		present, err := configMaps.Get(ctx, name, metav1.GetOptions{})
		isNew := apierrors.IsNotFound(err)
		if isNew {
			present = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		} else if err != nil {
			return fmt.Errorf("get ConfigMap %s/%s: %w", namespace, name, err)
		}
		edited := present.DeepCopy()
		what, err := edit(edited)
		changed = err == nil && (isNew || !equality.Semantic.DeepEqual(present, edited))
		if !changed {
			return err
		}
		return gate.Do(what, func() error {
			if isNew {
				_, err = configMaps.Create(ctx, edited, metav1.CreateOptions{FieldManager: component})
			} else {
				_, err = configMaps.Update(ctx, edited, metav1.UpdateOptions{FieldManager: component})
			}
			return err
		})
	})
	return changed, err
}
