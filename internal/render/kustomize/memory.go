package kustomize

import (
	"io"
	"io/fs"
	"log"
	"os"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// memoryFS is the file system of one run. It scans each kustomization as kustomize
// asks for it, so exactly those in use are checked.
//
// kustomize's own in-memory file system refuses names with a space or a plus
// sign; an empty one is embedded for the methods that a build never calls.
type memoryFS struct {
	filesys.FileSystem
	files    Files
	folders  map[string]bool
	refused  diag.Problems
	warnings warningSilencer
	// sharesState says that a kustomization has vars or a schema, which reach beyond its own objects.
	sharesState bool
	// passed holds the files that are known to be within the limits on YAML.
	passed map[string]bool
}

func newMemoryFS(files Files) *memoryFS {
	m := &memoryFS{FileSystem: filesys.MakeFsInMemory(), files: Files{}, folders: map[string]bool{"/": true}, passed: map[string]bool{}}
	for name, content := range files {
		name = path.Join("/", name)
		m.files[name] = content
		for folder := path.Dir(name); !m.folders[folder]; folder = path.Dir(folder) {
			m.folders[folder] = true
		}
	}
	return m
}

func (m *memoryFS) IsDir(name string) bool { return m.folders[path.Join("/", name)] }

func (m *memoryFS) Exists(name string) bool {
	_, isFile := m.files[path.Join("/", name)]
	return isFile || m.IsDir(name)
}

func (m *memoryFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	switch name = path.Join("/", name); {
	case m.IsDir(name):
		return filesys.ConfirmedDir(name), "", nil
	case m.Exists(name):
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	return "", "", missing(name)
}

func (m *memoryFS) ReadFile(name string) ([]byte, error) {
	name = path.Join("/", name)
	content, ok := m.files[name]
	if !ok {
		return nil, missing(name)
	}
	if slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)) {
		if problems := m.scan(name); len(problems) > 0 {
			m.refused = lists.Union(m.refused, problems...)
			return nil, problems
		}
	}
	return content, nil
}

// kustomizationIn returns the path of a folder's kustomization, or nothing unless it has exactly one.
func (m *memoryFS) kustomizationIn(dir string) string {
	found := lists.Filter(konfig.RecognizedKustomizationFileNames(), func(name string) bool { return m.files[path.Join(dir, name)] != nil })
	if len(found) != 1 {
		return ""
	}
	return path.Join(dir, found[0])
}

func missing(name string) error {
	return &fs.PathError{Op: "open", Path: relative(name), Err: fs.ErrNotExist}
}

func relative(name string) string { return strings.TrimPrefix(name, "/") }

// warningSilencer drops kustomize's warnings about deprecated fields, which it writes
// straight to os.Stderr and the standard logger. Few runs need it.
type warningSilencer struct {
	stderr *os.File
	log    io.Writer
}

func (m *warningSilencer) silence() {
	if m.log == nil {
		m.stderr, m.log = os.Stderr, log.Writer()
		os.Stderr = nil // writing to a nil file fails quietly
		log.SetOutput(io.Discard)
	}
}

func (m *warningSilencer) restore() {
	if m.log != nil {
		os.Stderr = m.stderr
		log.SetOutput(m.log)
	}
}
