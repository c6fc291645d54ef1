package upgrade

import (
	"maps"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodefiles"
)

// Repairs is what must change before kubeadm runs.
type Repairs struct {
	// ConfigMaps holds the edits to kubeadm's configuration in the cluster.
	ConfigMaps []controlplane.ConfigMapEdit
	// SkipSystemCheck says that the node stays on cgroup v1, which kubeadm's preflight refuses.
	SkipSystemCheck bool

	// config is what kubeadm-config then holds, and carries says that it takes settings from cluster.yaml.
	config  *controlplane.Config
	carries bool

	dropped []refusedFlag
	tidy    bool
}

// planConfigMapEdits sets what a control plane changes in kubeadm's ConfigMaps.
func (p *planner) planConfigMapEdits() error {
	p.Repairs.config = p.next
	if p.afterFirst && !p.Repairs.carries {
		return nil
	}
	if !p.afterFirst && !maps.Equal(p.kubeletConfig, p.nextKubelet) {
		old, _ := p.objects.KubeletConfig() // kubeletConfig was read from it
		p.Repairs.ConfigMaps = append(p.Repairs.ConfigMaps, controlplane.KubeletConfigEdit(old, p.nextKubelet.YAML()))
	}
	if p.config == nil {
		return nil
	}
	edits, err := p.config.EditTo(p.next)
	p.Repairs.ConfigMaps = append(p.Repairs.ConfigMaps, edits...)
	return err
}

// KubeletFlags returns the node's command line as the target release needs it.
func (r Repairs) KubeletFlags(line *kubelet.CommandLine, node bootstrap.Node) (_ *kubelet.CommandLine, err error) {
	if r.tidy {
		if line, err = line.WithTidyKubeadmFlags(); err != nil {
			return nil, err
		}
	}
	for _, refused := range r.dropped {
		if line, err = withoutRefused(line, refused); err != nil {
			return nil, err
		}
	}
	return nodefiles.Pin(line, node, true)
}

func withoutRefused(line *kubelet.CommandLine, r refusedFlag) (*kubelet.CommandLine, error) {
	if r.Item == "" {
		return line.Without(r.Flag)
	}
	return nodefiles.WithoutGate(line, r.Item)
}
