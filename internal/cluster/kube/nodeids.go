package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

const (
	// NodeIDsName is the ConfigMap that remembers each node's VM after the Node is gone.
	NodeIDsName = "vsphere-nodes"

	formatAnnotation = "kubeadm-vsphere.dev/format"
	nodeIDsFormat    = "1"
)

// NodeIDs is the content of that ConfigMap: provider IDs by node name.
type NodeIDs map[string]string

// ErrNewerFormat is in the error for a ConfigMap that a later release wrote.
var ErrNewerFormat = errors.New("use a newer kubeadm-vsphere")

// NodeIDs returns the ConfigMap's entries. A cluster without the ConfigMap has none.
func (s *Snapshot) NodeIDs() (NodeIDs, error) {
	configMap, err := s.ConfigMap(Namespace, NodeIDsName)
	if errors.Is(err, ErrNotFound) {
		return NodeIDs{}, nil
	} else if err != nil {
		return nil, err
	}
	return nodeIDsOf(configMap)
}

// NodeIDs reads the ConfigMap alone. Unlike a snapshot's, it fails with an API error for which IsNotFound holds if there is none.
func (c *Client) NodeIDs(ctx context.Context) (NodeIDs, error) {
	configMap, err := c.CoreV1().ConfigMaps(Namespace).Get(ctx, NodeIDsName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("get ConfigMap %s/%s: %w", Namespace, NodeIDsName, err)
	}
	return nodeIDsOf(configMap)
}

func nodeIDsOf(configMap *corev1.ConfigMap) (NodeIDs, error) {
	if format, ok := configMap.Annotations[formatAnnotation]; ok && format != nodeIDsFormat {
		return nil, fmt.Errorf("ConfigMap %s/%s has format %q and this release knows only %q: %w", Namespace, NodeIDsName, format, nodeIDsFormat, ErrNewerFormat)
	}
	ids := NodeIDs{}
	maps.Copy(ids, configMap.Data)
	return ids, nil
}

// UpdateNodeIDs sets and drops entries and keeps all others, also against another writer.
// It creates the ConfigMap if need be, and writes nothing if nothing would change.
func (c *Client) UpdateNodeIDs(ctx context.Context, gate *change.Gate, set NodeIDs, drop ...string) error {
	configMaps := c.CoreV1().ConfigMaps(Namespace)
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultBackoff, raced, func() error {
		configMap, err := configMaps.Get(ctx, NodeIDsName, metav1.GetOptions{})
		isNew := apierrors.IsNotFound(err)
		if isNew {
			configMap = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: NodeIDsName}}
		} else if err != nil {
			return fmt.Errorf("get ConfigMap %s/%s: %w", Namespace, NodeIDsName, err)
		}
		ids, err := nodeIDsOf(configMap)
		if err != nil {
			return err
		}
		changes := ids.update(set, drop)
		if len(changes) == 0 && !isNew {
			return nil
		}
		configMap.Data = ids
		metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, formatAnnotation, nodeIDsFormat)
		return gate.Do(fmt.Sprintf("write ConfigMap %s/%s (%s)", Namespace, NodeIDsName, term.List(changes)), func() error {
			if isNew {
				_, err = configMaps.Create(ctx, configMap, metav1.CreateOptions{FieldManager: component})
			} else {
				_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{FieldManager: component})
			}
			return err
		})
	})
}

// update changes the entries and words each change.
func (ids NodeIDs) update(set NodeIDs, drop []string) (changes []string) {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if ids[name] != set[name] {
			ids[name], changes = set[name], append(changes, "set "+name)
		}
	}
	for _, name := range drop {
		if _, ok := ids[name]; ok {
			delete(ids, name)
			changes = append(changes, "drop "+name)
		}
	}
	return changes
}
