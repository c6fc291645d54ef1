// Package kustomize runs kustomize on files in memory. It reads no disk, fetches
// nothing, runs no plugin, prints nothing, and may be called from any goroutine.
package kustomize

import (
	"fmt"
	"io/fs"
	"path"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// Files holds file contents by slash-separated, relative path.
type Files map[string][]byte

// ReadFS copies every file of an embedded file system.
func ReadFS(source fs.FS) (Files, error) {
	files := Files{}
	err := fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(source, name)
		}
		return err
	})
	return files, err
}

// Build returns what `kubectl kustomize dir` prints. Every error is a [diag.Problems].
//
// Only a strategic merge patch makes kustomize parse its built-in OpenAPI
// schema, which is slow: the tool's own kustomizations use JSON patches.
func Build(files Files, dir string) (built []byte, err error) {
	err = withLock(func() error {
		objects, err := run(newMemoryFS(files), dir)
		if err == nil {
			built, err = objects.AsYaml()
		}
		return err
	})
	return built, err
}

// Match builds dir, applies the patches in order, and reports which of them found an object.
func Match(files Files, dir string, patches []Patch) ([]bool, error) {
	matched := make([]bool, len(patches))
	if len(patches) == 0 {
		return matched, nil
	}
	return matched, withLock(func() error {
		objects, err := run(newMemoryFS(files), dir)
		if err != nil {
			return err
		}
		for i, patch := range patches {
			if matched[i], err = patch.applyToObjects(objects); err != nil {
				return patch.failure(err)
			}
		}
		return nil
	})
}

// kustomize keeps its schema in package variables, which a run changes.
var running sync.Mutex

func withLock(work func() error) (err error) {
	running.Lock()
	defer running.Unlock()
	defer func() {
		if openapi.GetSchemaVersion() != openapi.DefaultOpenAPI {
			openapi.ResetOpenAPI()
		}
		// kustomize panics on some malformed objects, such as a label that is no text.
		if cause := recover(); cause != nil {
			openapi.ResetOpenAPI()
			err = fmt.Errorf("%v", cause)
		}
		if err != nil && !diag.IsInput(err) {
			err = diag.Problems{{Message: "kustomize: " + err.Error(), Fix: "correct the manifest or patch that it names"}}
		}
	}()
	return work()
}

func run(files *memoryFS, dir string) (resmap.ResMap, error) {
	defer files.warnings.restore()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // as kubectl has it
	objects, err := krusty.MakeKustomizer(options).Run(files, path.Join("/", dir))
	// kustomize takes a refused file for a missing one, so its own error would mislead.
	if refusal := files.refused.Err(); refusal != nil {
		return nil, refusal
	}
	return objects, err
}
