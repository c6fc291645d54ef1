// Package kustomize runs kustomize on files in memory. It reads no disk, fetches
// nothing, runs no plugin, prints nothing, and may be called from any goroutine.
package kustomize

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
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
		objects, err := buildObjects(files, dir)
		if err != nil {
			return err
		}
		if err := checkBuilt(objects); err != nil {
			return err
		}
		documents := make([][]byte, len(objects))
		for i, object := range objects {
			if documents[i], err = object.AsYAML(); err != nil {
				return fmt.Errorf("%s: %w", object.CurId(), err)
			}
		}
		built = bytes.Join(documents, []byte("---\n"))
		return nil
	})
	return built, err
}

func buildObjects(files Files, dir string) ([]*resource.Resource, error) {
	all := newMemoryFS(files)
	defer all.warnings.restore()
	_, err := newForecast(all).folder(path.Join("/", dir), 0)
	if err := cmp.Or(all.refused.Err(), err); err != nil {
		return nil, err
	}
	if f := split(all, dir); f != nil {
		if objects, ok, err := f.build(); ok {
			return objects, err
		}
	}
	objects, err := run(all, dir)
	if err != nil {
		return nil, err
	}
	return objects.Resources(), nil
}

// Match applies the patches in order to the objects of dir, and reports which of them found one.
func Match(files Files, dir string, patches []Patch) ([]bool, error) {
	matched := make([]bool, len(patches))
	if len(patches) == 0 {
		return matched, nil
	}
	return matched, withLock(func() error {
		objects, err := buildObjects(files, dir)
		if err != nil {
			return err
		}
		return tryPatches(patches, objects, matched)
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
			err = diag.Problems{{Message: "kustomize: " + withLimitNamed(err).Error(), Fix: "correct the manifest or patch that it names"}}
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
