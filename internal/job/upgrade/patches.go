package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/patches"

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
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !strings.HasPrefix(name, target) || !slices.Contains([]string{".yaml", ".json"}, path.Ext(name)) {
			continue
		}
		result, err := applyPatch(object, target, name, files[name])
		if err != nil {
			p.notChecked(name, fmt.Sprintf("this patch %v, so what it keeps or sets in %s was not checked", err, target),
				"try it with `kubeadm upgrade apply --dry-run`")
			continue
		}
		object = result
	}
	return object
}

// patchTypes holds what may follow the + in a patch file's name.
var patchTypes = map[string]types.PatchType{
	"": types.StrategicMergePatchType, "strategic": types.StrategicMergePatchType, "merge": types.MergePatchType, "json": types.JSONPatchType,
}

// applyPatch words its own errors: kubeadm's quote the patch, which may hold a secret.
func applyPatch[T any](object *T, target, name, text string) (*T, error) {
	_, suffix, _ := strings.Cut(strings.TrimSuffix(name, path.Ext(name)), "+")
	patchType, known := patchTypes[suffix]
	if !known {
		return nil, errors.New("has a name with an unknown patch type")
	}
	set, err := patches.CreatePatchSet(target, patchType, text)
	if err != nil {
		return nil, errors.New("is not valid YAML")
	}
	data, _ := json.Marshal(object) // API types always encode
	subject, result := &patches.PatchTarget{Name: target, StrategicMergePatchObject: object, Data: data}, new(T)
	manager := patches.NewPatchManager([]*patches.PatchSet{set}, patches.KnownTargets(), io.Discard)
	if manager.ApplyPatchesToTarget(subject) != nil || json.Unmarshal(subject.Data, result) != nil {
		return nil, errors.New("does not apply to the object as far as it is known here")
	}
	return result, nil
}
