package kustomize

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

const fixGrowth = "write the objects out, or save the output of `kustomize build` and list that file"

var kindLine = regexp.MustCompile(`(?m)^kind: *(\w+)`)

// forecast walks a kustomization in kustomize's order, and refuses one that
// would multiply its input. Once kustomize runs, nothing stops it.
type forecast struct {
	files                  *memoryFS
	copies                 copyCounter
	sources                sources
	vars                   []types.Var
	folders, values, bytes int
	// kinds counts the objects of each kind, as far as their files show it at a glance.
	kinds map[string]int
	// open holds the folders on the way to this one. kustomize reports a cycle.
	open []string
}

func newForecast(files *memoryFS) *forecast {
	return &forecast{files: files, kinds: map[string]int{}}
}

// step is what a patch, a replacement or a built-in plugin may hold that bears on the forecast.
type step struct {
	types.KvPairSources
	Path, Patch, JSONOp string
	Target              *types.Selector
	Replacements        []types.ReplacementField
}

// folder returns about how many objects there are after a folder, of which a component starts with its parent's.
func (f *forecast) folder(dir string, objects int) (int, error) {
	file := f.files.kustomizationIn(dir)
	var k types.Kustomization
	if content, err := f.files.ReadFile(file); err != nil || k.Unmarshal(content) != nil || slices.Contains(f.open, dir) {
		return objects, nil // the run reports it
	}
	k.FixKustomization()
	f.open = append(f.open, dir)
	defer func() { f.open = f.open[:len(f.open)-1] }()
	f.folders++
	f.bytes += len(f.files.files[file])

	for i, name := range slices.Concat(k.Resources, k.Components) {
		var err error
		added := 0
		switch sub := path.Join(dir, name); {
		case f.exceeded() != nil:
		case !f.files.IsDir(sub):
			content := f.read(dir, name)
			f.sources.texts = append(f.sources.texts, content)
			for _, line := range kindLine.FindAllSubmatch(content, -1) {
				f.kinds[string(line[1])]++
				added++
			}
		case i < len(k.Resources):
			added, err = f.folder(sub, 0)
		default:
			objects, err = f.folder(sub, objects)
		}
		if err != nil {
			return 0, err
		}
		objects += added
	}
	objects += len(k.ConfigMapGenerator) + len(k.SecretGenerator)
	f.bytes += objects * len(fmt.Sprint(k.CommonAnnotations, k.Labels, k.CommonLabels)) //nolint:staticcheck // users still write it
	f.vars = append(f.vars, k.Vars...)                                                  //nolint:staticcheck // users still write it
	for _, s := range f.stepsOf(dir, &k) {
		if err := cmp.Or(f.exceeded(), f.step(dir, s, objects)); err != nil {
			return 0, diag.Problems{{File: relative(file), Message: err.Error(), Fix: fixGrowth}}
		}
	}
	if len(f.open) == 1 {
		f.weighCopies()
	}
	if err := f.exceeded(); err != nil {
		return 0, diag.Problems{{File: relative(f.files.kustomizationIn(f.open[0])), Message: err.Error(), Fix: fixGrowth}}
	}
	return objects, nil
}

// weighCopies comes last, when every object is known.
func (f *forecast) weighCopies() {
	for _, step := range f.copies.steps {
		if f.exceeded() == nil {
			copied := f.sources.copied(step)
			f.values, f.bytes = f.values+copied.values*step.times, f.bytes+copied.bytes*step.times
		}
	}
	for _, variable := range f.vars {
		if f.exceeded() == nil {
			f.bytes += f.sources.expanded(variable)
		}
	}
}

func (f *forecast) exceeded() error {
	switch {
	case f.folders > maxFolders:
		return fmt.Errorf("includes folders more often than the limit of %d times", maxFolders)
	case f.values > maxCopiedValues:
		return fmt.Errorf("copies more than the limit of %d values", maxCopiedValues)
	case f.bytes > maxBuildBytes:
		return fmt.Errorf("comes to more than the limit of %d MiB, with each file and patch counted as often as it is used", maxBuildBytes>>20)
	}
	return nil
}

// read counts a file, and returns it. A name that is no file's gives nothing.
func (f *forecast) read(dir, name string) []byte {
	if !path.IsAbs(name) {
		name = path.Join(dir, name)
	}
	content := f.files.files[path.Clean(name)]
	f.bytes += len(content)
	return content
}

func (f *forecast) stepsOf(dir string, k *types.Kustomization) (steps []step) {
	for _, generator := range k.ConfigMapGenerator {
		steps = append(steps, step{KvPairSources: generator.KvPairSources})
	}
	for _, generator := range k.SecretGenerator {
		steps = append(steps, step{KvPairSources: generator.KvPairSources})
	}
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // users still write it
		steps = append(steps, step{Path: patch.Path, Patch: patch.Patch, Target: patch.Target})
	}
	steps = append(steps, step{Replacements: k.Replacements})
	for _, entry := range slices.Concat(k.Generators, k.Transformers, k.Validators) {
		configs, err := parseObjects([]byte(entry))
		if err != nil {
			configs, _ = parseObjects(f.read(dir, entry)) // the scan has refused what is neither
		}
		for _, config := range configs {
			var s step
			if text, err := config.MarshalJSON(); err == nil && yaml.Unmarshal(text, &s) == nil {
				steps = append(steps, s)
			}
		}
	}
	return steps
}

func (f *forecast) step(dir string, s step, objects int) error {
	for _, source := range slices.Concat(s.FileSources, s.EnvSources) {
		f.read(dir, source[strings.Index(source, "=")+1:])
	}
	patch := append([]byte(s.Patch+s.JSONOp), f.read(dir, s.Path)...)
	if s.Target != nil {
		if plainName.MatchString(s.Target.Kind) {
			objects = min(objects, f.kinds[s.Target.Kind])
		}
		if !plainName.MatchString(strings.ReplaceAll(s.Target.Name, `\.`, ".")) {
			f.bytes += len(patch) * objects
		}
		if err := f.copies.addPatch(patch, s.Target); err != nil {
			return fmt.Errorf("has a patch that %w", err)
		}
	}
	for _, field := range s.Replacements {
		replacements := []types.Replacement{field.Replacement}
		// A file holds one replacement or a list of them.
		if text := f.read(dir, field.Path); text != nil && yaml.Unmarshal(text, &replacements[0]) != nil {
			_ = yaml.Unmarshal(text, &replacements)
		}
		for _, replacement := range replacements {
			if err := f.copies.addReplacement(replacement); err != nil {
				return fmt.Errorf("has a replacement that %w", err)
			}
		}
	}
	return nil
}
