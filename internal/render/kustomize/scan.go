package kustomize

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

var (
	// kustomize downloads a file that matches webAddress, and clones a folder that matches either.
	webAddress = regexp.MustCompile(`^(https?:|[a-z][a-z0-9+.-]*://)`)
	gitAddress = regexp.MustCompile(`^(git::|github\.com[/:]|[a-z][a-z0-9-]*@)`)
)

// scanner checks one kustomization file.
type scanner struct {
	*memoryFS
	file     string
	document input.Document
	problems diag.Problems
}

// scan finds all that would make a kustomization reach the network or run a program.
func (m *memoryFS) scan(file string) diag.Problems {
	document, err := input.OneDocument(relative(file), m.files[file])
	if err != nil {
		return diag.AsProblems(err)
	}
	// kustomize's own decoder, which ignores case, so that both see the same fields.
	var k types.Kustomization
	if err := k.Unmarshal(m.files[file]); err != nil {
		return diag.Problems{{File: relative(file), Message: err.Error(), Fix: "correct the kustomization"}}
	}
	if warnings := k.CheckDeprecatedFields(); warnings != nil && len(*warnings) > 0 {
		m.warnings.silence()
	}
	k.FixKustomization()
	m.sharesState = m.sharesState || len(k.Vars)+len(k.OpenAPI) > 0 //nolint:staticcheck // users still write it

	s := &scanner{memoryFS: m, file: file, document: document}
	s.sources(&k)
	s.plugins("generators", k.Generators)
	s.plugins("transformers", k.Transformers)
	s.plugins("validators", k.Validators)
	if len(k.HelmCharts) > 0 {
		s.refuse("helmCharts", "would run Helm", "save the output of `helm template` and list that file under resources")
	}
	return s.problems
}

func (s *scanner) refuse(field, message, fix string) {
	s.problems = append(s.problems, s.document.Problem(field, message, fix))
}

func (s *scanner) sources(k *types.Kustomization) {
	s.fileOrFolder("resources", k.Resources)
	s.fileOrFolder("components", k.Components)
	s.yamlFiles("crds", k.Crds...)
	s.yamlFiles("configurations", k.Configurations...)
	s.yamlFiles("openapi", k.OpenAPI["path"])
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // users still write it
		s.yamlFiles("patches", patch.Path)
		s.withinLimits(s.file, []byte(patch.Patch))
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // users still write it
		s.yamlFiles("patchesStrategicMerge", string(patch))
		s.withinLimits(s.file, []byte(patch))
	}
	for _, replacement := range k.Replacements {
		s.yamlFiles("replacements", replacement.Path)
	}
	for _, generator := range k.ConfigMapGenerator {
		s.dataFiles("configMapGenerator", generator.KvPairSources)
	}
	for _, generator := range k.SecretGenerator {
		s.dataFiles("secretGenerator", generator.KvPairSources)
	}
}

// local reports whether a name is of none of the remote forms, and refuses it otherwise.
func (s *scanner) local(field, name string, forms ...*regexp.Regexp) bool {
	for _, form := range forms {
		if form.MatchString(strings.ToLower(name)) {
			// The address is not quoted: it may hold a token.
			s.refuse(field, "names a URL or a git repository, and rendering never uses the network", "download it, and name the local copy")
			return false
		}
	}
	return true
}

func (s *scanner) path(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(path.Dir(s.file), name)
}

func (s *scanner) fileOrFolder(field string, names []string) {
	for i, name := range names {
		field := fmt.Sprintf("%s[%d]", field, i)
		switch {
		case !s.local(field, name, webAddress, gitAddress):
		case !s.Exists(s.path(name)):
			s.refuse(field, fmt.Sprintf("%q is not among the files that were read", name), "check the path")
		default:
			s.yamlFiles(field, name)
		}
	}
}

func (s *scanner) yamlFiles(field string, names ...string) {
	for _, name := range names {
		if content, isFile := s.files[s.path(name)]; s.local(field, name, webAddress) && isFile && !s.passed[s.path(name)] {
			s.passed[s.path(name)] = s.withinLimits(s.path(name), content)
		}
	}
}

// withinLimits checks YAML for syntax, nesting and aliases, which kustomize would expand without end.
func (s *scanner) withinLimits(file string, content []byte) bool {
	_, err := input.Documents(relative(file), content)
	if err != nil {
		s.problems = append(s.problems, diag.AsProblems(err)...)
	}
	return err == nil
}

func (s *scanner) dataFiles(field string, sources types.KvPairSources) {
	for _, name := range slices.Concat(sources.FileSources, sources.EnvSources, []string{sources.EnvSource}) {
		if _, file, keyed := strings.Cut(name, "="); s.local(field, name, webAddress) && keyed {
			s.local(field, file, webAddress)
		}
	}
}

// plugins admits the configurations of built-in plugins, inline or in a file. A
// folder is refused, since its own patches could turn them into anything.
func (s *scanner) plugins(list string, entries []string) {
	for i, entry := range entries {
		field := fmt.Sprintf("%s[%d]", list, i)
		if !s.withinLimits(s.file, []byte(entry)) {
			continue
		}
		configs, err := parseObjects([]byte(entry))
		if err != nil {
			content, isFile := s.files[s.path(entry)]
			if !s.local(field, entry, webAddress, gitAddress) || !s.withinLimits(s.path(entry), content) {
				continue
			}
			if configs, err = parseObjects(content); err != nil || !isFile {
				s.refuse(field, "is not the configuration of a built-in plugin", "write it inline, or name a file that holds it")
			}
		}
		for _, config := range configs {
			s.builtin(field, config)
		}
	}
}

func (s *scanner) builtin(field string, config *resource.Resource) {
	if config.GetApiVersion() != konfig.BuiltinPluginApiVersion || strings.HasPrefix(config.GetKind(), "Helm") {
		s.refuse(field, fmt.Sprintf("would run the plugin %q", config.GetKind()),
			"save the output of `kustomize build` and list that file under manifests")
		return
	}
	// Every field in which a built-in plugin names a file.
	var sources struct {
		types.KvPairSources
		Path, TargetFilePath string
		Paths                []string
		// These three hold YAML as text.
		Patch, Patches, JSONOp string
		Replacements           []struct{ Path string }
	}
	text, err := config.MarshalJSON()
	if err == nil {
		err = yaml.Unmarshal(text, &sources)
	}
	if err != nil {
		s.refuse(field, err.Error(), "correct the plugin's configuration")
	}
	for _, inline := range append(sources.Paths, sources.Patch, sources.Patches, sources.JSONOp) {
		s.withinLimits(s.file, []byte(inline))
	}
	s.dataFiles(field, sources.KvPairSources)
	s.yamlFiles(field, append(sources.Paths, sources.Path, sources.TargetFilePath)...)
	for _, replacement := range sources.Replacements {
		s.yamlFiles(field, replacement.Path)
	}
}

func parseObjects(text []byte) ([]*resource.Resource, error) {
	return provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes(text)
}
