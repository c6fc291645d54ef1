package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

const (
	// currentName is the ConfigMap that names each pool's last finished revision. A node that has no assignment takes that.
	currentName  = "kubelet-pools"
	currentTitle = "ConfigMap " + kube.Namespace + "/" + currentName
	// kubeadm writes each node's configuration file from this ConfigMap, at join and at every upgrade.
	kubeadmName, kubeadmKey = wellknown.KubeletConfigMap, "kubelet"
)

// publish makes sure that a revision's ConfigMap exists.
func (r Rollout) publish(ctx context.Context, revision Revision) error {
	_, err := r.Client.EditConfigMap(ctx, r.Gate, kube.Namespace, revision.Name(), func(configMap *corev1.ConfigMap) (string, error) {
		if configMap.ResourceVersion != "" {
			_, err := readRevision(configMap)
			return "", err
		}
		*configMap = *revision.configMap()
		return "publish ConfigMap " + kube.Namespace + "/" + revision.Name(), nil
	})
	if apierrors.IsNotFound(err) {
		return diag.WithFix(err, "run `kubeadm-vsphere apply` first")
	}
	return err
}

// readCurrent returns each pool's last finished revision.
func readCurrent(ctx context.Context, client *kube.Client) (map[string]string, error) {
	configMap, found, err := client.GetConfigMap(ctx, kube.Namespace, currentName)
	if !found {
		return nil, err
	}
	return currentIn(configMap)
}

func currentIn(configMap *corev1.ConfigMap) (map[string]string, error) {
	if err := format.CheckText(currentTitle, configMap.Data["version"], formatVersion); err != nil {
		return nil, err
	}
	current := map[string]string{}
	if yaml.Unmarshal([]byte(configMap.Data["pools"]), &current) != nil || current == nil {
		return nil, diag.WithFix(fmt.Errorf("%s is damaged", currentTitle), "delete it, and run the rollout again")
	}
	return current, nil
}

// recordCurrent names the covered pools' revisions as those that a new node takes, and returns those of all pools.
func (r Rollout) recordCurrent(ctx context.Context) (current map[string]string, err error) {
	_, err = r.Client.EditConfigMap(ctx, r.Gate, kube.Namespace, currentName, func(configMap *corev1.ConfigMap) (_ string, err error) {
		current = map[string]string{}
		if configMap.ResourceVersion != "" {
			if current, err = currentIn(configMap); err != nil {
				return "", err
			}
		}
		maps.DeleteFunc(current, func(pool, _ string) bool { return r.covers(pool) })
		for _, pool := range r.pools() {
			current[pool] = r.revisions[pool].Name()
		}
		pools, err := toyaml.Marshal(current)
		configMap.Data = map[string]string{"version": strconv.Itoa(formatVersion), "pools": string(pools)}
		return "record the revisions for new nodes in " + currentTitle, err
	})
	return current, err
}

func readKubeadmSettings(ctx context.Context, client *kube.Client) (text []byte, fields kubelet.Fields, err error) {
	configMap, found, err := client.GetConfigMap(ctx, metav1.NamespaceSystem, kubeadmName)
	if !found {
		return nil, nil, cmp.Or(err, fmt.Errorf("read ConfigMap kube-system/%s: it %w", kubeadmName, kube.ErrNotFound))
	}
	text = []byte(configMap.Data[kubeadmKey])
	fields, _, err = kubelet.ParseFields(text)
	if err != nil {
		return nil, nil, fmt.Errorf("read ConfigMap kube-system/%s: %w", kubeadmName, err)
	}
	return text, fields, nil
}

// kubeadmPatch returns what kubeadm's record lacks of the cluster-wide settings. It holds only fields that covers accepts.
func (t *Target) kubeadmPatch(recorded kubelet.Fields, covers func(name string) bool) kubelet.Fields {
	patch := kubelet.KubeadmPatch(recorded, t.clusterWide, t.services)
	maps.DeleteFunc(patch, func(name string, _ kubelet.Value) bool { return !covers(name) })
	return patch
}

// recordForKubeadm gives kubeadm those cluster-wide settings that covers accepts. All else in its ConfigMap stays as it is.
func (r Rollout) recordForKubeadm(ctx context.Context, covers func(name string) bool) error {
	text, recorded, err := readKubeadmSettings(ctx, r.Client)
	if err != nil {
		return err
	}
	patch := r.kubeadmPatch(recorded, covers)
	if len(patch) == 0 {
		return nil
	}
	merged, err := patch.Patch(text)
	if err != nil {
		return fmt.Errorf("ConfigMap kube-system/%s: %w", kubeadmName, err)
	}
	return controlplane.KubeletConfigEdit(text, merged).Write(ctx, r.Client, r.Gate)
}

// prune deletes the revisions that nothing names any more.
func (r Rollout) prune(ctx context.Context, inUse []string) error {
	configMaps := r.Client.CoreV1().ConfigMaps(kube.Namespace)
	revisions, err := configMaps.List(ctx, metav1.ListOptions{LabelSelector: revisionLabel})
	if err != nil {
		return fmt.Errorf("list revisions: %w", err)
	}
	for _, revision := range revisions.Items {
		if slices.Contains(inUse, revision.Name) {
			continue
		}
		err := r.Gate.Do("delete the unused revision "+revision.Name, func() error {
			return configMaps.Delete(ctx, revision.Name, metav1.DeleteOptions{})
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
