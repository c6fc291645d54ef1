// Package systemd works out a service's command line from its files, as systemd
// does, and edits single arguments in the file that they come from.
package systemd

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// ErrNoUnit means that no folder holds the unit or a drop-in for it.
var ErrNoUnit = errors.New("systemd has no such unit")

// Files is a machine's files, by absolute path.
type Files interface {
	ReadFile(path string) ([]byte, error)
	ReadDir(path string) ([]fs.DirEntry, error)
}

// Service is what systemd would start.
type Service struct {
	// UnitFiles lists the unit and its drop-ins, in the order in which they apply.
	UnitFiles []string
	// Sectionless lists those with a setting before their first section.
	Sectionless []string
	// EnvironmentFiles lists the files that the unit names, whether or not they exist.
	EnvironmentFiles []string
	// MissingFiles lists those that are required and absent. The service cannot start.
	MissingFiles []string
	// Assignments lists every assignment to a variable. A later one wins.
	Assignments []Variable
	// Used names the variables that the command refers to.
	Used []string
	// Command is the program and its arguments.
	Command []Argument

	unset []string
}

// Load reads a service, such as kubelet.service.
func Load(files Files, name string) (*Service, error) {
	units, err := findUnit(files, name)
	if err != nil {
		return nil, err
	}
	service := &Service{}
	lists := map[string][]directive{}
	for _, unit := range units {
		service.UnitFiles = append(service.UnitFiles, unit.path)
		directives, sectionless := unit.directives()
		if sectionless {
			service.Sectionless = append(service.Sectionless, unit.path)
		}
		for _, d := range directives {
			// An empty value forgets the earlier ones.
			lists[d.key] = append(lists[d.key], d)
			if d.value.len() == 0 {
				delete(lists, d.key)
			}
		}
	}

	// Every EnvironmentFile overrides every Environment, whatever their order in the unit.
	for _, d := range lists["Environment"] {
		service.addEnvironment(d, name)
	}
	for _, d := range lists["EnvironmentFile"] {
		if err := service.addEnvironmentFiles(files, resolveSpecifiers(d.value, name).String()); err != nil {
			return nil, err
		}
	}
	for _, d := range lists["UnsetEnvironment"] {
		words, _ := splitWords(d.value, cEscapes)
		for _, w := range words {
			service.unset = append(service.unset, w.value.String())
		}
	}

	switch starts := lists["ExecStart"]; len(starts) {
	case 0:
		return nil, fmt.Errorf("%s has no ExecStart in %s", name, strings.Join(service.UnitFiles, ", "))
	case 1:
		return service, service.expand(starts[0], name)
	default:
		return nil, diag.WithFix(fmt.Errorf("systemd refuses %s: %s adds a second ExecStart", name, starts[1].source),
			"put an empty `ExecStart=` line before it")
	}
}

// ParseFragment reads a unit or a drop-in on its own: its assignments, and the words of its ExecStart with no variable expanded.
func ParseFragment(source string, content []byte) (assignments []Variable, command []Argument) {
	var service Service
	directives, _ := unitFile{source, content}.directives()
	for _, d := range directives {
		switch d.key {
		case "Environment":
			service.addEnvironment(d, source)
		case "ExecStart":
			command = Variable{Source: source, value: d.value}.Arguments()
		}
	}
	return service.Assignments, command
}

func (s *Service) addEnvironment(d directive, unit string) {
	words, closed := splitWords(d.value, cEscapes)
	if !closed {
		words = words[:len(words)-1]
	}
	for _, w := range words {
		name, value, found := resolveSpecifiers(w.value, unit).cut('=')
		variable := Variable{Name: name.String(), Value: value.String(), Source: d.source, value: value}
		if found || !variable.Valid() {
			s.Assignments = append(s.Assignments, variable)
		}
	}
}

func (s *Service) addEnvironmentFiles(files Files, pattern string) error {
	pattern, optional := strings.CutPrefix(pattern, "-")
	if !path.IsAbs(pattern) {
		return nil
	}
	matches, err := glob(files, path.Clean(pattern))
	if err != nil {
		return err
	}
	found := false
	for _, file := range matches {
		s.EnvironmentFiles = append(s.EnvironmentFiles, file)
		content, err := files.ReadFile(file)
		if err != nil && !absent(err) {
			return err
		}
		found = found || err == nil
		s.Assignments = append(s.Assignments, ParseEnvironmentFile(file, content)...)
	}
	if !found && !optional {
		s.MissingFiles = append(s.MissingFiles, pattern)
	}
	return nil
}

// glob expands wildcards in the last part of a path.
func glob(files Files, pattern string) ([]string, error) {
	folder, base := path.Split(pattern)
	if !strings.ContainsAny(base, "*?[") {
		return []string{pattern}, nil
	}
	names, err := list(files, path.Clean(folder))
	var matches []string
	for _, name := range names {
		if matched, _ := path.Match(base, name); matched && (name[0] != '.' || base[0] == '.') {
			matches = append(matches, folder+name)
		}
	}
	return matches, err
}

// Variable returns the assignment that is in effect.
func (s *Service) Variable(name string) (Variable, bool) {
	for _, v := range slices.Backward(s.Assignments) {
		if v.Name != name || !v.Valid() {
			continue
		}
		if slices.Contains(s.unset, name) || slices.Contains(s.unset, name+"="+v.Value) {
			break
		}
		return v, true
	}
	return Variable{}, false
}
