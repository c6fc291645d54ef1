package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

const (
	// NodeIDsName is the ConfigMap that remembers each node's VM after the Node is gone.
	NodeIDsName = "vsphere-nodes"

	nodeIDsFormat = 1
)

// NodeIDs is the content of that ConfigMap: provider IDs by node name.
type NodeIDs map[string]string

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
	if found, ok := configMap.Annotations[format.Annotation]; ok {
		if err := format.CheckText("ConfigMap "+Namespace+"/"+NodeIDsName, found, nodeIDsFormat); err != nil {
			return nil, err
		}
	}
	ids := NodeIDs{}
	maps.Copy(ids, configMap.Data)
	return ids, nil
}

// UpdateNodeIDs sets and drops entries and keeps all others, also against another writer.
// It creates the ConfigMap if need be, and writes nothing if nothing would change.
func (c *Client) UpdateNodeIDs(ctx context.Context, gate *change.Gate, set NodeIDs, drop ...string) error {
	_, err := c.EditConfigMap(ctx, gate, Namespace, NodeIDsName, func(configMap *corev1.ConfigMap) (string, error) {
		ids, err := nodeIDsOf(configMap)
		if err != nil {
			return "", err
		}
		changes := ids.Update(set, drop)
		if len(changes) > 0 || configMap.ResourceVersion == "" {
			configMap.Data = ids
			metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, format.Annotation, strconv.Itoa(nodeIDsFormat))
		}
		return fmt.Sprintf("write ConfigMap %s/%s (%s)", Namespace, NodeIDsName, term.List(changes)), nil
	})
	return err
}

// Update sets and drops entries, and describes each change.
func (ids NodeIDs) Update(set NodeIDs, drop []string) (changes []string) {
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
