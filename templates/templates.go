// Package templates renders the files of kubeadm and the kubelet from embedded
// kustomize bases, the settings of cluster.yaml, and the user's patches.
//
// [Build] does the costly work once for each pool and needs no topology.
// [Pool.Render] then fills in one node's name, provider ID and addresses.
// A control plane also needs the CoreDNS patch, and any kube-vip pod, of package addons.
package templates

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

//go:embed bases
var bases embed.FS

const documentSeparator = "---\n"

// Set is what a cluster's nodes are rendered from. Its documents are final YAML.
type Set struct {
	ClusterConfiguration string `json:"clusterConfiguration"`
	// KubeletConfiguration is the cluster-wide one. A pool's own settings are its [DropInFile].
	KubeletConfiguration string `json:"kubeletConfiguration"`
	// KubeProxyConfiguration is empty where nothing is set in it.
	KubeProxyConfiguration string `json:"kubeProxyConfiguration,omitempty"`
	// Pools holds every pool by name.
	Pools map[string]Pool `json:"pools"`
	// Matched says, for each YAML document of the cluster's patches in order, whether it applied to anything here.
	Matched []bool `json:"-"`
}

// Build renders and validates all that does not depend on a node.
func Build(cluster *bootstrap.Cluster) (*Set, error) {
	if cluster.Minor() < release.OldestRendered {
		return nil, diag.Problems{kustomize.ProblemAt(cluster, "kubernetesVersion",
			fmt.Sprintf("kubeadm files are rendered for 1.%d and later, which read the v1beta4 format", release.OldestRendered),
			fmt.Sprintf("upgrade to 1.%d with kubeadm first; `upgrade plan`, `doctor` and `kubelet` work on this release", release.OldestRendered))}
	}
	b, err := newBuilder(cluster)
	if err != nil {
		return nil, err
	}
	shared, kubelet, proxy := b.clusterConfiguration(), b.kubeletConfiguration(), b.kubeProxyConfiguration()
	drafts := make([]poolDrafts, len(cluster.Pools))
	for i := range cluster.Pools {
		drafts[i] = b.poolDrafts(i)
	}
	b.propagateDisabledAddons(shared, proxy, drafts)
	userFiles := b.readFiles()
	b.mountFiles(shared, userFiles)

	set := &Set{ClusterConfiguration: b.finish(shared), KubeletConfiguration: b.finish(kubelet), Pools: map[string]Pool{}, Matched: b.matched}
	if text := b.finish(proxy); !proxy.isEmpty() {
		set.KubeProxyConfiguration = text
	}
	controlPlaneFiles := b.withFiles(b.componentPatches(), shared, userFiles)
	for i, pool := range cluster.Pools {
		files := map[string]string{JoinFile: b.finish(drafts[i].join), UpgradeFile: b.finish(drafts[i].upgrade), DropInFile: b.dropIn(i, kubelet)}
		if pool.Role == bootstrap.RoleControlPlane {
			files[InitFile] = joinDocuments(b.finish(drafts[i].init), set.ClusterConfiguration, set.KubeletConfiguration, set.KubeProxyConfiguration)
			maps.Copy(files, controlPlaneFiles)
		}
		set.Pools[pool.Name] = Pool{Version: poolVersion, Name: pool.Name, Role: pool.Role, Files: files}
	}
	if err := b.problems.Err(); err != nil {
		return nil, err
	}
	return set, nil
}

// Kubelet returns the cluster-wide KubeletConfiguration and each pool's drop-in, by
// pool name, as [Build] does; but also for releases too old for the kubeadm files.
func Kubelet(cluster *bootstrap.Cluster) (clusterWide string, dropIns map[string]string, err error) {
	b, err := newBuilder(cluster)
	if err != nil {
		return "", nil, err
	}
	kubelet := b.kubeletConfiguration()
	clusterWide, dropIns = b.finish(kubelet), map[string]string{}
	for i, pool := range cluster.Pools {
		dropIns[pool.Name] = b.dropIn(i, kubelet)
	}
	if err := b.problems.Err(); err != nil {
		return "", nil, err
	}
	return clusterWide, dropIns, nil
}

func joinDocuments(documents ...string) string {
	return strings.Join(slices.DeleteFunc(documents, func(text string) bool { return text == "" }), documentSeparator)
}

// builder renders one cluster. It goes on after a problem, so that one run reports them all.
type builder struct {
	cluster *bootstrap.Cluster
	// shared and roles hold the built bases by kind.
	shared   map[string]kustomize.Config
	roles    map[bootstrap.Role]map[string]kustomize.Config
	patches  []kustomize.Patch
	matched  []bool
	problems diag.Problems
}

func newBuilder(cluster *bootstrap.Cluster) (*builder, error) {
	files, err := kustomize.ReadFS(bases)
	if err != nil {
		return nil, err
	}
	b := &builder{cluster: cluster, roles: map[bootstrap.Role]map[string]kustomize.Config{}}
	shared := "bases/cluster"
	if cluster.Network.Families()[0] == bootstrap.IPv6 {
		shared = "bases/cluster-ipv6"
	}
	if b.shared, err = kustomize.BuildConfigs(files, shared); err != nil {
		return nil, err
	}
	for _, role := range []bootstrap.Role{bootstrap.RoleControlPlane, bootstrap.RoleWorker} {
		if b.roles[role], err = kustomize.BuildConfigs(files, "bases/"+string(role)); err != nil {
			return nil, err
		}
	}
	b.patches, err = kustomize.Patches(cluster)
	b.matched = make([]bool, len(b.patches))
	return b, err
}

// report keeps each problem once, although one patch may cause it in every pool.
func (b *builder) report(problems ...diag.Problem) { b.problems = lists.Union(b.problems, problems...) }
