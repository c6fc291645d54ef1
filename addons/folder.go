package addons

import (
	"embed"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

//go:embed base
var base embed.FS

const kustomizationFile = "kustomization.yaml"

// folder is a kustomization being built. It keeps the errors of its steps for writeKustomization to return.
type folder struct {
	types.Kustomization
	files kustomize.Files
	err   error
}

func newFolder() *folder {
	f := &folder{files: kustomize.Files{}}
	f.APIVersion, f.Kind = types.KustomizationVersion, types.KustomizationKind
	return f
}

// baseFolder starts from one of the embedded bases.
func baseFolder(name string) *folder {
	f := &folder{}
	embedded, err := fs.Sub(base, "base/"+name)
	if err == nil {
		f.files, err = kustomize.ReadFS(embedded)
	}
	f.err = errors.Join(err, yaml.UnmarshalStrict(f.files[kustomizationFile], &f.Kustomization))
	return f
}

func (f *folder) write(name string, content []byte, err error) {
	f.files[name], f.err = content, errors.Join(f.err, err)
}

func (f *folder) addResource(file string, content []byte, err error) {
	f.write(file, content, err)
	f.Resources = append(f.Resources, file)
}

func addTyped[T any](f *folder, file string, typed ...T) {
	content, err := manifest.EncodeTyped(typed...)
	f.addResource(file, content, err)
}

func (f *folder) addFolder(name string, sub *folder) {
	f.err = errors.Join(f.err, sub.writeKustomization())
	for file, content := range sub.files {
		f.files[name+"/"+file] = content
	}
	f.Resources = append(f.Resources, name)
}

// operation is one step of a JSON patch, for which kustomize need not load its slow schema.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func set(path string, value any) operation { return operation{"add", path, value} }

func appendTo[T any](list string, values ...T) []operation {
	return lists.Map(values, func(value T) operation { return set(list+"/-", value) })
}

func (f *folder) addPatch(file, kind, name string, operations []operation) {
	content, err := toyaml.Marshal(operations)
	f.write(file, content, err)
	target := &types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Kind: kind}, Name: name}}
	f.Patches = append(f.Patches, types.Patch{Path: file, Target: target})
}

// setTags gives the base's images, which have none, their tags.
func (f *folder) setTags(tags map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		f.Images = append(f.Images, types.Image{Name: name, NewTag: tags[name]})
	}
}

// writeKustomization writes the kustomization file.
func (f *folder) writeKustomization() error {
	content, err := toyaml.Marshal(f.Kustomization)
	f.write(kustomizationFile, content, err)
	return f.err
}

// output is a built folder.
type output struct {
	yaml    []byte
	objects []*manifest.Object
	images  []usedImage
	matched []bool
	// unpatched holds the objects before the user's patches. It is nil if none of them matched.
	unpatched []*manifest.Object
}

// build adds the user's patches and image settings, and runs kustomize: once, where there are none.
func (f *folder) build(cluster *bootstrap.Cluster, patches []kustomize.Patch) (*output, error) {
	out := &output{}
	err := f.run(out)
	if err != nil {
		return nil, err
	}
	if out.matched, err = kustomize.Match(f.files, ".", patches); err != nil {
		return nil, err
	}
	if slices.Contains(out.matched, true) {
		out.unpatched = out.objects
		if err := f.applyPatches(cluster, patches, out); err != nil {
			return nil, err
		}
	}
	// Only now are all images known, since a patch may bring its own.
	if out.images, f.Images, err = redirectImages(cluster, out.objects); err != nil || len(f.Images) == 0 {
		return out, err
	}
	return out, f.run(out)
}

func (f *folder) applyPatches(cluster *bootstrap.Cluster, patches []kustomize.Patch, out *output) error {
	for i, patch := range patches {
		if out.matched[i] {
			f.Patches = append(f.Patches, patch.Entry)
		}
	}
	if err := f.run(out); err != nil {
		return err
	}
	var problems diag.Problems
	for _, object := range out.objects {
		for _, problem := range object.Check(cluster.Minor()) {
			problems = append(problems,
				kustomize.ProblemAt(cluster, "patches", "after patching, "+problem.Field+": "+problem.Message, problem.Fix))
		}
	}
	return problems.Err()
}

func (f *folder) run(out *output) (err error) {
	if err := f.writeKustomization(); err != nil {
		return err
	}
	if out.yaml, err = kustomize.Build(f.files, "."); err != nil {
		return err
	}
	out.objects, err = manifest.Parse("addons.yaml", out.yaml)
	return err
}
