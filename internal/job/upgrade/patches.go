package upgrade

import (
	"fmt"
	"maps"
	"path"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// patchFiles returns those that a control plane's upgrade is given: cluster.yaml's, or else those on a node.
func (p *planner) patchFiles() map[string]string {
	files := map[string]string{}
	if p.Templates == nil {
		for _, node := range p.Files {
			maps.Copy(files, node.patches)
		}
		return files
	}
	for _, pool := range p.Templates.Pools {
		for name, text := range pool.Files {
			if path.Dir(name) == templates.PatchesDir {
				files[path.Base(name)] = text
			}
		}
	}
	return files
}

// patched applies the patch files of a target. The object only resembles the
// one that kubeadm will make, so a file that does not apply is reported as not checked.
func patched[T any](p *planner, object *T, target string) *T {
	files := p.patchFiles()
	for _, name := range controlplane.PatchesOf(files, target) {
		result, err := controlplane.ApplyPatch(object, target, name, files[name])
		if err != nil {
			p.notChecked(name, fmt.Sprintf("this patch %v, so what it keeps or sets in %s was not checked", err, target),
				"try it with `kubeadm upgrade apply --dry-run`")
			continue
		}
		object = result
	}
	return object
}
