package hostprep

import (
	"bytes"
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Wanted is what a cluster asks of a host.
type Wanted struct {
	Release *version.Version
	// ImageRepository is empty where it is kubeadm's default.
	ImageRepository string
	IPv6            bool

	// The rest is known only from a plan.

	planned      bool
	ips          []netip.Addr
	flannel      bool
	cgroupDriver string
	// endpoint is the container runtime's, if one is named.
	endpoint      string
	toleratesSwap bool
}

const swapField = "failSwapOn"

// WantedBy reads what a node's plan asks for. set is nil for a release that is too old to be rendered.
func WantedBy(local *node.Local, set *templates.Set) (Wanted, error) {
	cluster := local.Cluster
	release, err := version.ParseSemantic(cluster.KubernetesVersion)
	if err != nil {
		return Wanted{}, err
	}
	wanted := Wanted{
		Release:         release.WithPreRelease("").WithBuildMetadata(""),
		ImageRepository: cluster.ImageRepository,
		IPv6:            slices.Contains(cluster.Network.Families(), bootstrap.IPv6),
		planned:         true,
		ips:             local.IPs,
		flannel:         cluster.Network.Plugin == bootstrap.PluginFlannel,
	}
	if set == nil {
		return wanted, nil
	}
	var config kubeadm.ClusterConfiguration
	if err := yaml.Unmarshal([]byte(set.ClusterConfiguration), &config); err != nil {
		return wanted, err
	}
	wanted.ImageRepository = config.ImageRepository

	// A control plane has both files, and a patch may name the socket in only one.
	for _, name := range []string{templates.InitFile, templates.JoinFile} {
		var registration struct {
			NodeRegistration kubeadm.NodeRegistrationOptions `json:"nodeRegistration"`
		}
		first, _, _ := bytes.Cut(local.Files[name], []byte("\n---\n"))
		if err := yaml.Unmarshal(first, &registration); err != nil {
			return wanted, err
		}
		wanted.endpoint = cmp.Or(wanted.endpoint, registration.NodeRegistration.CRISocket)
	}

	fields := kubelet.Fields{}
	for _, text := range [][]byte{[]byte(set.KubeletConfiguration), local.Files[templates.DropInFile]} {
		given, _, _ := kubelet.ParseFields(text) // rendering has checked them
		maps.Copy(fields, given)
	}
	wanted.toleratesSwap = fields[swapField] == "false"
	if driver := fields[cri.CgroupDriverField]; !driver.Unset() {
		wanted.cgroupDriver = driver.Text()
	}
	return wanted, nil
}

// followKubelet takes the runtime and the cgroup driver of a node that has joined from its kubelet.
func (p *Preparation) followKubelet() {
	config, err := kubelet.Load(p.Host)
	if err != nil {
		return // the commands that work on the kubelet report that
	}
	// The plan takes the place of the pool's drop-in, and a kubelet that is to lose the setting needs swap off first.
	if swap := config.Settings[swapField]; swap.Value == "false" && (swap.Source != host.PoolDropIn || !p.planned) {
		p.toleratesSwap = true
	}
	p.cgroupDriver = config.Get(cri.CgroupDriverField).Text()
	p.endpoint = config.Get("containerRuntimeEndpoint").Text()
}

func (w Wanted) driver() string {
	return cmp.Or(w.cgroupDriver, kubelet.KubeadmDefaults()[cri.CgroupDriverField].Text())
}
