package upgrade

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func dropInFields(pool templates.Pool) kubelet.Fields {
	fields, _, _ := kubelet.ParseFields([]byte(pool.Files[templates.DropInFile])) // rendering has validated it
	return fields
}

// findKubeletEdits reports each setting in effect that comes from a file which the upgrade writes anew without it.
func (p *planner) findKubeletEdits(node *Files) {
	if node.Kubelet == nil {
		return
	}
	pool, file := dropInFields(p.pool(node.Name)), node.Kubelet.File
	written := kubelet.KubeadmDefaults()
	maps.Copy(written, p.nextKubelet)
	next, stored := kubelet.Resolve(written, pool), kubelet.Resolve(p.kubeletConfig)

	lost, sources := map[string]kubelet.Fields{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(node.Kubelet.Settings)) {
		setting := node.Kubelet.Settings[name]
		inFile := setting.Source == host.KubeletConfig && file.Path == host.KubeletConfig && p.kubeletConfig != nil
		inPool := setting.Source == host.PoolDropIn && p.pool(node.Name).Name != ""
		switch _, configured := p.nextKubelet[name]; {
		case !inFile && !inPool, setting.Value.Same(next[name]):
		case inFile && setting.Value.Same(stored[name]), inPool && !pool[name].Unset(): // cluster.yaml changes it on purpose
		case inFile && (name == runtimeEndpointField || !configured && kubelet.KubeadmDerives(name, setting.Value)):
		case kubelet.MapOf(name) == gatesField && len(p.refusedGates(kubelet.Fields{name: setting.Value})) > 0:
		case name == providerIDField:
			p.addRepaired(checks.EditWillBeLost.Finding(name,
				fmt.Sprintf("the upgrade writes %s anew, without it", fileOn(node.Name, setting.Source)),
				fmt.Sprintf("it belongs to this node alone, so add --provider-id=%s to %s", setting.Value.Text(), host.KubeletFlagsEnv)))
		default:
			group := kubelet.MapOf(name)
			if lost[group] == nil {
				lost[group] = kubelet.Fields{}
			}
			lost[group][name], sources[group] = kubelet.Shown(name, setting.Value), setting.Source
		}
	}

	for _, group := range slices.Sorted(maps.Keys(lost)) {
		var changes []string
		for _, name := range lost[group].Names() {
			changes = append(changes, fmt.Sprintf("%s from %s to %s", name, lost[group][name], kubelet.Shown(name, next[name])))
		}
		p.add(checks.EditWillBeLost.Finding(group,
			fmt.Sprintf("the upgrade writes %s anew, which changes %s", fileOn(node.Name, sources[group]), strings.Join(changes, ", ")),
			keepKubelet(lost[group], p.pool(node.Name).Name)))
	}
}
