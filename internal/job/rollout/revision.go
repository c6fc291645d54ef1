// Package rollout changes the kubelets of a cluster without a login to any node. A workstation publishes
// revisions and assigns them to Nodes by annotation; each node's agent applies its own and reports back.
package rollout

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// formatVersion is that of revisions, annotations and the ConfigMap of current revisions.
const formatVersion = 1

// revisionLabel marks the ConfigMaps that are revisions.
const revisionLabel = "kubeadm-vsphere.dev/kubelet-revision"

// Revision is a pool's kubelet settings at one time.
type Revision struct {
	Pool string
	// Cluster holds the settings for every node, and Own the pool's, which lie over them.
	Cluster, Own kubelet.Fields
}

func (r Revision) data() map[string]string {
	return map[string]string{
		"version": strconv.Itoa(formatVersion), "pool": r.Pool,
		"cluster.yaml": string(r.Cluster.YAML()), "pool.yaml": string(r.Own.YAML()),
	}
}

// Name is the name of its ConfigMap. It ends in a hash of the content.
func (r Revision) Name() string { return nameOf(r.data()) }

func nameOf(data map[string]string) string {
	hash := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(data)) {
		_, _ = fmt.Fprintf(hash, "%q:%q\n", key, data[key])
	}
	return fmt.Sprintf("kubelet-%s-%.8x", data["pool"], hash.Sum(nil))
}

// settings is what a kubelet makes of the revision.
func (r Revision) settings() kubelet.Fields { return kubelet.Resolve(r.Cluster, r.Own) }

func (r Revision) configMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.Namespace, Name: r.Name(), Labels: map[string]string{revisionLabel: "true"}},
		Immutable:  new(true),
		Data:       r.data(),
	}
}

// readRevision checks a ConfigMap's format, its hash and its fields.
func readRevision(configMap *corev1.ConfigMap) (Revision, error) {
	what := "revision " + configMap.Name
	if err := format.CheckText(what, configMap.Data["version"], formatVersion); err != nil {
		return Revision{}, err
	}
	if nameOf(configMap.Data) != configMap.Name {
		return Revision{}, fmt.Errorf("%s does not match the hash in its name", what)
	}
	read := func(key string) (kubelet.Fields, error) {
		fields, refused, err := kubelet.ParseFields([]byte(configMap.Data[key]))
		if err != nil {
			return nil, fmt.Errorf("%s in %s cannot be read: %w", key, what, err)
		}
		if _, rest := split(fields); len(rest)+len(refused) > 0 {
			return nil, fmt.Errorf("%s sets %s, which the agent does not take", what, term.List(append(refused, rest.Names()...)))
		}
		return fields, nil
	}
	cluster, err := read("cluster.yaml")
	if err != nil {
		return Revision{}, err
	}
	own, err := read("pool.yaml")
	return Revision{Pool: configMap.Data["pool"], Cluster: cluster, Own: own}, err
}
