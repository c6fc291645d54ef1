package controlplane

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/patches"
)

// PatchesOf names those of kubeadm's patch files that are for a target, in the order in which it applies them.
func PatchesOf(files map[string]string, target string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		return !strings.HasPrefix(name, target) || !slices.Contains([]string{".yaml", ".json"}, path.Ext(name))
	})
}

// patchTypes holds what may follow the + in a patch file's name.
var patchTypes = map[string]types.PatchType{
	"": types.StrategicMergePatchType, "strategic": types.StrategicMergePatchType, "merge": types.MergePatchType, "json": types.JSONPatchType,
}

// ApplyPatch applies one such file. It words its own errors: kubeadm's quote the patch, which may hold a secret.
func ApplyPatch[T any](object *T, target, name, text string) (*T, error) {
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
