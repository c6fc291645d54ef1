package templates

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubeletapis "k8s.io/kubelet/pkg/apis"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
)

// poolDrafts holds the kubeadm documents of one pool. A pool of workers has no init.
type poolDrafts struct{ init, join, upgrade *draft }

func (b *builder) poolDrafts(index int) poolDrafts {
	pool, endpoint := b.cluster.Pools[index], b.cluster.ControlPlane
	controlPlane, base := pool.Role == bootstrap.RoleControlPlane, b.roles[pool.Role]
	drafts := poolDrafts{
		join:    newDraft(base["JoinConfiguration"], b.joinValidator(controlPlane)),
		upgrade: newDraft(base["UpgradeConfiguration"], b.upgradeValidator(controlPlane)),
	}
	b.set(drafts.join, object{
		"nodeRegistration": b.registration(pool),
		"discovery":        object{"bootstrapToken": object{"apiServerEndpoint": endpoint.Endpoint}},
	})
	if controlPlane {
		drafts.init = newDraft(base["InitConfiguration"], b.initValidator())
		b.set(drafts.init, object{"nodeRegistration": b.registration(pool)})
		b.set(drafts.upgrade, object{"apply": object{"kubernetesVersion": b.cluster.KubernetesVersion}})
		// kube-vip only holds the address, so the API server itself must answer on the endpoint's port.
		if endpoint.KubeVIP && endpoint.Port() != defaultBindPort {
			local := object{"localAPIEndpoint": object{"bindPort": endpoint.Port()}}
			b.set(drafts.init, local)
			b.set(drafts.join, object{"controlPlane": local})
		}
		b.patch(drafts.init, pool.Name)
	}
	b.patch(drafts.join, pool.Name)
	b.patch(drafts.upgrade, pool.Name)
	return drafts
}

const defaultBindPort = 6443

// PoolLabel is the Node label that names a node's pool, on clusters with dynamicKubeletConfig.
const PoolLabel = "kubeadm-vsphere.dev/pool"

func (b *builder) registration(pool bootstrap.Pool) object {
	settings := object{}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(pool.Labels)) {
		if kubeletMaySet(key) {
			labels = append(labels, key+"="+pool.Labels[key])
		}
	}
	if b.cluster.DynamicKubeletConfig {
		labels = append(labels, PoolLabel+"="+pool.Name)
	}
	if len(labels) > 0 {
		settings["kubeletExtraArgs"] = []kubeadm.Arg{{Name: "node-labels", Value: strings.Join(labels, ",")}}
	}
	if len(pool.Taints) > 0 {
		settings["taints"] = taints(pool)
	}
	return settings
}

// taints lists the control-plane taint too, since kubeadm adds it only where no list is given.
func taints(pool bootstrap.Pool) []bootstrap.Taint {
	own := bootstrap.Taint{Key: wellknown.ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}
	listed := slices.ContainsFunc(pool.Taints, func(t bootstrap.Taint) bool { return t.Key == own.Key && t.Effect == own.Effect })
	if pool.Role != bootstrap.RoleControlPlane || listed {
		return pool.Taints
	}
	return append([]bootstrap.Taint{own}, pool.Taints...)
}

// kubeletMaySet reports whether a kubelet starts with that label in --node-labels.
func kubeletMaySet(label string) bool {
	domain, _, prefixed := strings.Cut(label, "/")
	reserved := prefixed && (strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io"))
	return !reserved || kubeletapis.IsKubeletLabel(label)
}
