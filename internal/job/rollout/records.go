package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

const (
	// currentName is the ConfigMap that names each pool's last finished revision. A node that has no assignment takes that.
	currentName = "kubelet-pools"
	// kubeadm writes each node's configuration file from this ConfigMap, at join and at every upgrade.
	kubeadmName, kubeadmKey = "kubelet-config", "kubelet"
)

func fetchRevision(ctx context.Context, client *kube.Client, name string) (Revision, error) {
	configMap, err := client.CoreV1().ConfigMaps(kube.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return Revision{}, err
	}
	return readRevision(configMap)
}

// publish makes sure that a revision's ConfigMap exists.
func (r Rollout) publish(ctx context.Context, revision Revision) error {
	name := kube.Namespace + "/" + revision.Name()
	if _, err := fetchRevision(ctx, r.Client, revision.Name()); err == nil {
		return nil
	} else if !apierrors.IsNotFound(err) {
		return fmt.Errorf("ConfigMap %s: %w", name, err)
	}
	return r.Gate.Do("publish ConfigMap "+name, func() error {
		_, err := r.Client.CoreV1().ConfigMaps(kube.Namespace).Create(ctx, revision.configMap(), metav1.CreateOptions{})
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("%w; run `kubeadm-vsphere apply` first", err)
		}
		return err
	})
}

// readCurrent returns each pool's last finished revision.
func readCurrent(ctx context.Context, client *kube.Client) (map[string]string, error) {
	const what = "ConfigMap " + kube.Namespace + "/" + currentName
	current := map[string]string{}
	configMap, err := client.CoreV1().ConfigMaps(kube.Namespace).Get(ctx, currentName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return current, nil
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", what, err)
	}
	version, _ := strconv.Atoi(configMap.Data["version"])
	if err := checkFormat(what, version); err != nil {
		return nil, err
	}
	if yaml.Unmarshal([]byte(configMap.Data["pools"]), &current) != nil || current == nil {
		return nil, fmt.Errorf("%s is damaged: delete it, and run the rollout again", what)
	}
	return current, nil
}

// recordCurrent names the covered pools' revisions as those that a new node takes.
func (r Rollout) recordCurrent(ctx context.Context) (map[string]string, error) {
	earlier, err := readCurrent(ctx, r.Client)
	if err != nil {
		return nil, err
	}
	current := maps.Clone(earlier)
	maps.DeleteFunc(current, func(pool, _ string) bool { return r.covers(pool) })
	for _, pool := range r.pools() {
		current[pool] = r.revisions[pool].Name()
	}
	if maps.Equal(current, earlier) {
		return current, nil
	}
	pools, err := toyaml.Marshal(current)
	if err != nil {
		return nil, err
	}
	configMap := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.Namespace, Name: currentName},
		Data:       map[string]string{"version": strconv.Itoa(format), "pools": string(pools)},
	}
	return current, r.Gate.Do("record the revisions for new nodes in ConfigMap "+kube.Namespace+"/"+currentName, func() error {
		_, err := r.Client.CoreV1().ConfigMaps(kube.Namespace).Update(ctx, configMap, metav1.UpdateOptions{})
		if apierrors.IsNotFound(err) {
			_, err = r.Client.CoreV1().ConfigMaps(kube.Namespace).Create(ctx, configMap, metav1.CreateOptions{})
		}
		return err
	})
}

func readKubeadmSettings(ctx context.Context, client *kube.Client) (*corev1.ConfigMap, kubelet.Fields, error) {
	configMap, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, kubeadmName, metav1.GetOptions{})
	var fields kubelet.Fields
	if err == nil {
		fields, _, err = kubelet.ParseFields([]byte(configMap.Data[kubeadmKey]))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read ConfigMap kube-system/%s: %w", kubeadmName, err)
	}
	return configMap, fields, nil
}

// recordForKubeadm gives kubeadm the cluster-wide settings. All else in its ConfigMap stays as it is.
func (r Rollout) recordForKubeadm(ctx context.Context) error {
	configMap, recorded, err := readKubeadmSettings(ctx, r.Client)
	if err != nil {
		return err
	}
	patch := kubelet.Fields{}
	for _, name := range slices.Concat(recorded.Names(), r.shared.Names()) {
		// A whole map goes if none of it is left: an empty evictionHard would mean no thresholds.
		switch whole := kubelet.MapOf(name); {
		case !allowed(name) || recorded[name] == r.shared[name]:
		case r.shared[name] != "":
			patch[name] = r.shared[name]
		case kubelet.LeavesDefault(name, recorded[name]):
		case len(r.shared.Below(whole)) == 0:
			patch[whole] = kubelet.Null
		case name != whole:
			patch[name] = kubelet.Null
		}
	}
	if len(patch) == 0 {
		return nil
	}
	merged, err := patch.Patch([]byte(configMap.Data[kubeadmKey]))
	if err != nil {
		return fmt.Errorf("ConfigMap kube-system/%s: %w", kubeadmName, err)
	}
	configMap.Data[kubeadmKey] = string(merged)
	return r.Gate.Do("update ConfigMap kube-system/"+kubeadmName, func() error {
		_, err := r.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Update(ctx, configMap, metav1.UpdateOptions{})
		return err
	})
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
		err := r.Gate.Do("delete the unused revision "+revision.Name, func() error { return configMaps.Delete(ctx, revision.Name, metav1.DeleteOptions{}) })
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
