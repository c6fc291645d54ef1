package kustomize

import (
	"bytes"
	"fmt"
	"path"
	"path/filepath"
	"reflect"
	"slices"

	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// batchFolder holds the files that are made up for the batches, one for each object.
const batchFolder = ".batch"

// flat is a kustomization that can be built in batches.
type flat struct {
	files         *memoryFS
	dir, file     string
	kustomization types.Kustomization
	// folders are its resources that are kustomizations. Each batch has them too.
	folders []string
	members []*member
}

// member is an object of one of the kustomization's own files.
type member struct {
	file string
	// object is kept apart from kustomize's runs, to try patches on.
	object *resource.Resource
}

// movedAndRenamed marks an object whose references kustomize resolves by what else is in its new namespace.
func (f *flat) movedAndRenamed(m *member) bool {
	if m.object.IsNilOrEmpty() {
		return false
	}
	was, is := m.object.OrgId(), m.object.CurId()
	return was.Name != is.Name && (was.EffectiveNamespace() != is.EffectiveNamespace() || f.kustomization.Namespace != "")
}

// split returns nil for a kustomization that is small, is not flat, or has a fault that a plain run will report.
// The files must have passed the scan.
func split(files *memoryFS, dir string) *flat {
	f := &flat{files: newMemoryFS(files.files), dir: path.Join("/", dir)}
	f.file = files.kustomizationIn(f.dir)
	if f.kustomization.Unmarshal(files.files[f.file]) != nil || !isFlat(f.kustomization) {
		return nil
	}
	if files.sharesState || files.Exists(path.Join(f.dir, batchFolder)) {
		return nil
	}
	var documents [][]byte
	for _, name := range f.kustomization.Resources {
		content, isFile := f.files.files[path.Join(f.dir, name)]
		switch {
		case !isFile:
			f.folders = append(f.folders, name)
		case !filepath.IsLocal(name), bytes.Contains(content, []byte("internal.config.kubernetes.io/")):
			return nil
		default:
			documents = append(documents, documentsOf(content)...)
		}
	}
	if len(documents) <= batchSize || f.kustomization.Namespace != "" && len(f.folders) > 0 {
		return nil
	}
	f.files.folders[path.Join(f.dir, batchFolder)] = true
	for i, document := range documents {
		objects, err := parseObjects(document)
		if err != nil || len(objects) > 1 {
			return nil
		}
		if len(objects) == 1 {
			m := &member{file: fmt.Sprintf("%s/%d.yaml", batchFolder, i), object: objects[0]}
			file := path.Join(f.dir, m.file)
			f.files.files[file], f.files.passed[file] = document, true
			f.members = append(f.members, m)
		}
	}
	return f
}

func isFlat(k types.Kustomization) bool {
	allowed := types.Kustomization{
		TypeMeta: k.TypeMeta, Resources: k.Resources, Patches: k.Patches, Images: k.Images,
		Namespace: k.Namespace, Labels: k.Labels, CommonAnnotations: k.CommonAnnotations,
	}
	return reflect.DeepEqual(k, allowed) && !slices.ContainsFunc(k.Patches, func(p types.Patch) bool {
		return p.Path != "" || p.Target == nil || p.Options != nil
	})
}

// documentsOf cuts the text and does not encode it anew, since a patch can keep the quotes of the value that it replaces.
func documentsOf(content []byte) (documents [][]byte) {
	for {
		end := bytes.Index(content, []byte("\n---\n"))
		if end < 0 {
			return append(documents, content)
		}
		documents, content = append(documents, content[:end+1]), content[end+len("\n---\n"):]
	}
}

// run builds the kustomization with only those resources, and does not sort the objects.
func (f *flat) run(folders []string, members []*member) (resmap.ResMap, error) {
	k := f.kustomization
	k.Resources = slices.Concat(folders, lists.Map(members, func(m *member) string { return m.file }))
	k.SortOptions = &types.SortOptions{Order: types.FIFOSortOrder}
	var err error
	if f.files.files[f.file], err = toyaml.Marshal(k); err != nil {
		return nil, err
	}
	return run(f.files, f.dir)
}

func (f *flat) objects() []*resource.Resource {
	return lists.Map(f.members, func(m *member) *resource.Resource { return m.object })
}
