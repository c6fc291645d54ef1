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

// GetConfigMap returns a ConfigMap or, if there is none, an empty one without a resource version.
func (c *Client) GetConfigMap(ctx context.Context, namespace, name string) (_ *corev1.ConfigMap, found bool, _ error) {
	configMap, err := c.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}, false, nil
	} else if err != nil {
		return nil, false, fmt.Errorf("get ConfigMap %s/%s: %w", namespace, name, err)
	}
	return configMap, true, nil
}

// EditConfigMap creates or updates a ConfigMap, and reports whether it did or, in a dry run, would. edit gets what GetConfigMap
// returns, and returns the words for the gate. If it changes nothing in a ConfigMap that exists, nothing is written.
// Another writer's change is never overwritten: edit is then called again. A write gives the edited ConfigMap its new resource version.
func (c *Client) EditConfigMap(
	ctx context.Context, gate *change.Gate, namespace, name string, edit func(*corev1.ConfigMap) (what string, err error),
) (changed bool, err error) {
	configMaps := c.CoreV1().ConfigMaps(namespace)
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultBackoff, raced, func() error {
		present, found, err := c.GetConfigMap(ctx, namespace, name)
		if err != nil {
			return err
		}
		edited := present.DeepCopy()
		what, err := edit(edited)
		changed = err == nil && (!found || !equality.Semantic.DeepEqual(present, edited))
		if !changed {
			return err
		}
		return gate.Do(what, func() error {
			if found {
				present, err = configMaps.Update(ctx, edited, metav1.UpdateOptions{FieldManager: component})
			} else {
				present, err = configMaps.Create(ctx, edited, metav1.CreateOptions{FieldManager: component})
			}
			if err == nil {
				edited.ResourceVersion = present.ResourceVersion
			}
			return err
		})
	})
	return changed, err
}
