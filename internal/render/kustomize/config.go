package kustomize

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"
)

// Config is a document without metadata, as kubeadm and the kubelet read them.
type Config struct {
	apiVersion, kind string
	// body is JSON, because copies of kustomize's nodes share memory. It lacks
	// apiVersion and kind, which would send kustomize to its slow schema.
	body string
}

// BuildConfigs builds a kustomization of such documents, one to a file, and returns
// them by kind. kustomize demands a name, so they have one while it runs.
func BuildConfigs(files Files, dir string) (map[string]Config, error) {
	configs := map[string]Config{}
	return configs, withLock(func() error {
		named := newMemoryFS(files)
		for name, content := range named.files {
			if path.Base(name) != "kustomization.yaml" && path.Ext(name) == ".yaml" {
				named.files[name] = slices.Concat(content, []byte("\nmetadata: {name: config}\n"))
			}
		}
		objects, err := run(named, dir)
		if err != nil {
			return err
		}
		for _, node := range objects.ToRNodeSlice() {
			config := Config{apiVersion: node.GetApiVersion(), kind: node.GetKind()}
			if configs[config.kind], err = config.with(node); err != nil {
				return err
			}
		}
		return nil
	})
}

func withoutHeader(node *yaml.RNode) *yaml.RNode {
	for _, field := range []string{yaml.APIVersionField, yaml.KindField, yaml.MetadataField} {
		_ = node.PipeE(yaml.Clear(field)) // fails only on what is no mapping
	}
	return node
}

func (c Config) with(node *yaml.RNode) (Config, error) {
	body, err := withoutHeader(node).MarshalJSON()
	c.body = string(body)
	return c, err
}

func (c Config) withHeader() *yaml.RNode {
	node := yaml.MustParse(c.body)
	node.SetApiVersion(c.apiVersion)
	node.SetKind(c.kind)
	return node
}

// Kind is the document's kind.
func (c Config) Kind() string { return c.kind }

// JSON returns the document, with its keys sorted.
func (c Config) JSON() (data []byte, err error) {
	err = withLock(func() error {
		data, err = c.withHeader().MarshalJSON()
		return err
	})
	return data, err
}

// Merge returns the document with a strategic merge patch, in YAML or JSON, applied.
// Lists of arguments merge by name; every other list is replaced.
func (c Config) Merge(patch []byte) (merged Config, err error) {
	if len(patch) == 0 {
		return c, nil
	}
	err = withLock(func() error {
		merged, err = c.merge(string(patch))
		return err
	})
	return merged, err
}

func (c Config) merge(text string) (Config, error) {
	patch, err := yaml.Parse(text)
	if err != nil {
		return c, err
	}
	body := yaml.MustParse(c.body)
	if err := mergeNamedLists(withoutHeader(patch), body); err != nil {
		return c, err
	}
	if body, err = merge2.Merge(patch, body, yaml.MergeOptions{}); err != nil {
		return c, err
	}
	if yaml.IsMissingOrNull(body) {
		return c, errors.New("the document cannot be deleted")
	}
	return c.with(body)
}

// Patch applies one of the user's patches if it selects the document, which goes by that name.
// A target that gives neither kind nor group is meant for Kubernetes objects and selects none.
func (c Config) Patch(patch Patch, name string) (patched Config, matched bool, err error) {
	if !c.selectedBy(patch.Entry.Target, name) {
		return c, false, nil
	}
	err = withLock(func() error {
		if patch.Operations {
			patched, err = c.applyJSONPatch(patch.Entry.Patch)
		} else {
			patched, err = c.merge(patch.Entry.Patch)
		}
		if err == nil && len(patched.body) > maxPatchGrowth {
			err = errPatchGrowth
		}
		if err != nil {
			return patch.failure(fmt.Errorf("%s %s: %w", c.kind, name, err))
		}
		return nil
	})
	return patched, true, err
}

func (c Config) selectedBy(target *types.Selector, name string) bool {
	if target.Kind+target.Group == "" || target.Namespace+target.LabelSelector+target.AnnotationSelector != "" {
		return false
	}
	selector, err := types.NewSelectorRegex(target)
	group, version := resid.ParseGroupVersion(c.apiVersion)
	return err == nil && selector.MatchName(name) && selector.MatchGvk(resid.Gvk{Group: group, Version: version, Kind: c.kind})
}

func (c Config) applyJSONPatch(operations string) (Config, error) {
	nodes, err := patchjson6902.Filter{Patch: operations}.Filter([]*yaml.RNode{c.withHeader()})
	if err != nil {
		return c, err
	}
	if nodes[0].GetApiVersion() != c.apiVersion || nodes[0].GetKind() != c.kind || nodes[0].Field(yaml.MetadataField) != nil {
		return c, errors.New("its apiVersion and kind are fixed, and it has no metadata")
	}
	return c.with(nodes[0])
}
