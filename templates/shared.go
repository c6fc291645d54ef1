package templates

import (
	"fmt"
	"net/netip"
	"slices"

	kubelet "k8s.io/kubelet/config/v1beta1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

// clusterFields names the key of cluster.yaml that each of our ClusterConfiguration settings comes from.
var clusterFields = map[string]string{
	"clusterName":              "name",
	"kubernetesVersion":        "kubernetesVersion",
	"controlPlaneEndpoint":     "controlPlane.endpoint",
	"imageRepository":          "imageRepository",
	"networking.podSubnet":     "network.podSubnets",
	"networking.serviceSubnet": "network.serviceSubnets",
}

func (b *builder) clusterConfiguration() *draft {
	c := b.cluster
	settings := object{"clusterName": c.Name, "kubernetesVersion": c.KubernetesVersion, "controlPlaneEndpoint": c.ControlPlane.Endpoint}
	if c.ImageRepository != "" {
		settings["imageRepository"] = c.ImageRepository
	}
	networking := object{}
	for field, subnets := range map[string][]netip.Prefix{"podSubnet": c.Network.PodSubnets, "serviceSubnet": c.Network.ServiceSubnets} {
		if len(subnets) > 0 {
			networking[field], settings["networking"] = lists.Join(subnets, ","), networking
		}
	}
	d := newDraft(b.shared["ClusterConfiguration"], b.clusterValidator())
	b.set(d, settings)
	b.merge(d, "clusterConfiguration", c.ClusterConfiguration)
	b.patch(d, c.Name)
	b.encryptSecrets(d)
	return d
}

func (b *builder) kubeletConfiguration() *draft {
	d := newDraft(b.shared["KubeletConfiguration"], b.kubeletValidator())
	b.merge(d, "kubelet", b.cluster.Kubelet)
	b.patch(d, b.cluster.Name)
	return d
}

func (b *builder) kubeProxyConfiguration() *draft {
	d := newDraft(b.shared["KubeProxyConfiguration"], b.kubeProxyValidator())
	b.merge(d, "kubeProxy", b.cluster.KubeProxy)
	b.patch(d, b.cluster.Name)
	return d
}

// dropIn returns a pool's kubelet settings. They are validated as the kubelet will
// see them, on top of the cluster's, since many limits span two fields.
func (b *builder) dropIn(pool int, clusterWide *draft) string {
	field, settings := fmt.Sprintf("pools[%d].kubelet", pool), b.cluster.Pools[pool].Kubelet
	combined := &draft{steps: slices.Clone(clusterWide.steps), validator: clusterWide.validator}
	b.merge(combined, field, settings)
	if b.finish(combined) == "" {
		return ""
	}
	alone := newDraft(b.roles[bootstrap.RoleWorker]["KubeletConfiguration"], decodeStrictly[kubelet.KubeletConfiguration])
	b.merge(alone, field, settings)
	if b.finish(alone) == "" {
		return ""
	}
	dropIn := decodeCurrent[fields](alone)
	b.spellOutEmpty(pool, decodeCurrent[fields](clusterWide), dropIn)
	text, err := encode(dropIn.json())
	if err != nil {
		b.report(diag.Problem{Message: err.Error()})
	}
	return text
}

// upgradePhasesSince is the first minor release whose upgrade has phases for addons.
// Older ones leave out an addon whose ConfigMap is missing.
const upgradePhasesSince = 32

// propagateDisabledAddons makes all documents agree on an addon that one of them turns off,
// so that no upgrade brings kube-proxy back to a cluster whose network addon replaces it.
func (b *builder) propagateDisabledAddons(shared, proxy *draft, pools []poolDrafts) {
	config := decodeCurrent[kubeadm.ClusterConfiguration](shared)
	for _, addon := range []struct {
		field, phase string
		off          bool
	}{{"dns", "addon/coredns", config.DNS.Disabled}, {"proxy", "addon/kube-proxy", config.Proxy.Disabled}} {
		skips := func(pool poolDrafts) bool {
			return pool.init != nil && skipsPhase(decodeCurrent[kubeadm.InitConfiguration](pool.init).SkipPhases, addon.phase)
		}
		if !addon.off && !slices.ContainsFunc(pools, skips) {
			continue
		}
		b.set(shared, object{addon.field: object{"disabled": true}})
		for _, pool := range pools {
			if pool.init != nil {
				b.skip(pool, addon.phase)
			}
		}
		if addon.field == "proxy" && !proxy.isEmpty() {
			b.report(kustomize.ProblemAt(b.cluster, "kubeProxy", "configures kube-proxy, which is turned off",
				"remove these settings, or turn kube-proxy on"))
		}
	}
}

func (b *builder) skip(pool poolDrafts, phase string) {
	with := func(phases []string) object {
		if !skipsPhase(phases, phase) {
			phases = append(phases, phase)
		}
		return object{"skipPhases": phases}
	}
	b.set(pool.init, with(decodeCurrent[kubeadm.InitConfiguration](pool.init).SkipPhases))
	if b.cluster.Minor() >= upgradePhasesSince {
		upgrade := decodeCurrent[kubeadm.UpgradeConfiguration](pool.upgrade)
		b.set(pool.upgrade, object{"apply": with(upgrade.Apply.SkipPhases), "node": with(upgrade.Node.SkipPhases)})
	}
}

func skipsPhase(skipped []string, addonPhase string) bool {
	return slices.Contains(skipped, addonPhase) || slices.Contains(skipped, "addon")
}
