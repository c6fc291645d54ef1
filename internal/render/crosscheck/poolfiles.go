package crosscheck

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// poolFiles holds the text of a pool's files by path.
type poolFiles map[string]string

// controlPlaneFiles returns those of a pool of control planes. All such pools have the same patch files and controlPlane.files.
func controlPlaneFiles(set *templates.Set) poolFiles {
	for _, pool := range set.Pools {
		if pool.Role == bootstrap.RoleControlPlane {
			return pool.Files
		}
	}
	return nil
}

// patchesOf lists a program's patch files, in the order in which kubeadm applies them.
func (f poolFiles) patchesOf(program string) []string {
	return f.withPrefix(path.Join(templates.PatchesDir, program))
}

func (f poolFiles) withPrefix(prefix string) []string {
	return lists.Filter(slices.Sorted(maps.Keys(f)), func(name string) bool { return strings.HasPrefix(name, prefix) })
}

func isJSONPatch(name string) bool { return strings.HasSuffix(name, "+json.yaml") }

type operation struct {
	Op, Path string
	Value    json.RawMessage
}

// additions returns the operations of a JSON patch that bring a value.
func additions(text string) []operation {
	operations, _ := decode[[]operation](text) // rendering has validated it
	return lists.Filter(operations, func(o operation) bool { return o.Op == "add" || o.Op == "replace" })
}
