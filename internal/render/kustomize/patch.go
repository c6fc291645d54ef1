package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/kio/kioutil"
	"sigs.k8s.io/kustomize/kyaml/resid"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// Patch is one YAML document of one of the user's patches.
type Patch struct {
	// Entry can stand under `patches` in a kustomization. It always has a target.
	Entry types.Patch
	// Operations marks a JSON patch, as against a strategic merge.
	Operations bool
	// Field is its place in cluster.yaml, such as patches[0].
	Field   string
	cluster *bootstrap.Cluster
}

// ProblemAt returns a problem at a field of cluster.yaml.
func ProblemAt(cluster *bootstrap.Cluster, field, message, fix string) diag.Problem {
	return diag.Problem{File: cluster.Source.File, Line: cluster.Source.Line(field), Field: field, Message: message, Fix: fix}
}

// Problem returns a problem with the patch.
func (p Patch) Problem(message, fix string) diag.Problem {
	return ProblemAt(p.cluster, p.Field, message, fix)
}

// Patches returns a cluster's patches, one for each YAML document. Callers that
// report which patches matched do so by the index into this list.
func Patches(cluster *bootstrap.Cluster) ([]Patch, error) {
	var patches []Patch
	var problems diag.Problems
	var copies copyCounter
	for i, given := range cluster.Patches {
		field := fmt.Sprintf("patches[%d]", i)
		documents, err := patchDocuments(cluster, given, field)
		if err != nil {
			problems = append(problems, diag.AsProblems(err)...)
		}
		for _, document := range documents {
			patch := Patch{Field: field, cluster: cluster}
			if err := patch.read(document, given.Target); err != nil {
				problems = append(problems, patch.Problem(err.Error(),
					"write a strategic merge patch, or a list of JSON patch operations with a target"))
			} else if err := copies.addPatch([]byte(patch.Entry.Patch), patch.Entry.Target); err != nil {
				return nil, append(problems, patch.Problem(err.Error(), "write the values out"))
			}
			patches = append(patches, patch)
		}
	}
	return patches, problems.Err()
}

func patchDocuments(cluster *bootstrap.Cluster, given bootstrap.Patch, field string) ([]input.Document, error) {
	text := []byte(given.Patch)
	if given.Path != "" {
		var err error
		if text, err = cluster.Source.Read(given.Path); err != nil {
			return nil, err
		}
	}
	documents, err := input.Documents(cmp.Or(given.Path, field), text)
	if err == nil && len(documents) == 0 {
		err = diag.Problems{ProblemAt(cluster, field, "is empty", "fill it in or remove it")}
	}
	return documents, err
}

func (p *Patch) read(document input.Document, target *bootstrap.PatchTarget) error {
	data, err := document.JSON()
	if err != nil {
		return err
	}
	if target != nil {
		gvk := resid.Gvk{Group: target.Group, Version: target.Version, Kind: target.Kind}
		p.Entry.Target = &types.Selector{
			ResId:         resid.ResId{Gvk: gvk, Name: target.Name, Namespace: target.Namespace},
			LabelSelector: target.LabelSelector, AnnotationSelector: target.AnnotationSelector,
		}
	}
	p.Operations = document.Root.Kind == yaml.SequenceNode
	switch {
	case p.Operations && target == nil:
		return errors.New("is a JSON patch without a target")
	case !p.Operations && document.Root.Kind != yaml.MappingNode:
		return errors.New("is neither a mapping nor a list")
	case !p.Operations:
		if data, err = p.completeMerge(data); err != nil {
			return err
		}
	}
	if _, err := types.NewSelectorRegex(p.Entry.Target); err != nil {
		return fmt.Errorf("has a wrong target: %w", err)
	}
	text, err := toyaml.FromJSON(data)
	p.Entry.Patch = string(text)
	return err
}

// completeMerge gives a strategic merge patch the target that it implies, and the
// kind and name that kustomize demands even where a target makes them meaningless.
func (p *Patch) completeMerge(data []byte) ([]byte, error) {
	node, err := kyaml.Parse(string(data))
	if err != nil {
		return nil, err
	}
	if p.Entry.Target == nil {
		if node.GetKind() == "" {
			return nil, errors.New("has neither a kind nor a target")
		}
		p.Entry.Target = impliedTarget(node)
	}
	if node.GetKind() == "" {
		node.SetKind(cmp.Or(p.Entry.Target.Kind, "Any"))
	}
	if node.GetName() == "" {
		if err := node.SetName("any"); err != nil {
			return nil, err
		}
	}
	return node.MarshalJSON()
}

func impliedTarget(node *kyaml.RNode) *types.Selector {
	group, version := resid.ParseGroupVersion(node.GetApiVersion())
	return &types.Selector{ResId: resid.ResId{
		Gvk:  resid.Gvk{Group: group, Version: version, Kind: node.GetKind()},
		Name: regexp.QuoteMeta(node.GetName()), Namespace: node.GetNamespace(),
	}}
}

// Names reports whether the target spells out that object's kind and name, not just a pattern that fits it.
func (p Patch) Names(kind, namespace, name string) bool {
	target := p.Entry.Target
	return target.Kind == kind && target.Name == name && (target.Namespace == "" || target.Namespace == namespace)
}

// Body returns the patch as JSON, without the fields that only say what it is for.
func (p Patch) Body() ([]byte, error) {
	node, err := kyaml.Parse(p.Entry.Patch)
	if err != nil {
		return nil, err
	}
	if !p.Operations {
		err = errors.Join(
			node.PipeE(kyaml.Clear(kyaml.APIVersionField)),
			node.PipeE(kyaml.Clear(kyaml.KindField)),
			node.PipeE(kyaml.Get(kyaml.MetadataField), kyaml.Clear(kyaml.NameField)),
			node.PipeE(kyaml.Get(kyaml.MetadataField), kyaml.Clear(kyaml.NamespaceField)),
			node.PipeE(kyaml.FieldClearer{Name: kyaml.MetadataField, IfEmpty: true}),
		)
	}
	if err != nil {
		return nil, err
	}
	return node.MarshalJSON()
}

func (p Patch) failure(err error) error {
	if p.cluster == nil { // it is a kustomization's
		return err
	}
	return diag.Problems{p.Problem("cannot be applied: "+withLimitNamed(err).Error(),
		"compare it with the documents of a bundle rendered without it")}
}

// applyTo changes an object as kustomize would, with the record of its earlier names.
func (p Patch) applyTo(object *resource.Resource) error {
	if p.Operations {
		object.StorePreviousId()
		name, record := object.GetKind()+" "+object.GetName(), kioutil.GetInternalAnnotations(&object.RNode)
		if err := object.ApplyFilter(patchjson6902.Filter{Patch: p.Entry.Patch}); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		annotations := object.GetAnnotations()
		maps.Copy(annotations, record)
		return object.SetAnnotations(annotations)
	}
	merges, err := parseObjects([]byte(p.Entry.Patch))
	if err != nil || len(merges) != 1 {
		return cmp.Or(err, errors.New("it must hold one object"))
	}
	alone := resmap.New()
	if err := alone.Append(object); err != nil {
		return err
	}
	return alone.ApplySmPatch(resource.MakeIdSet(alone.Resources()), merges[0])
}

// Describe puts the patch's target into words.
func (p Patch) Describe() string {
	var parts []string
	target := p.Entry.Target
	for _, part := range [][2]string{
		{"group", target.Group}, {"version", target.Version}, {"kind", target.Kind}, {"namespace", target.Namespace},
		{"name", strings.ReplaceAll(target.Name, `\.`, ".")}, {"labels", target.LabelSelector}, {"annotations", target.AnnotationSelector},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return strings.Join(parts, ", ")
}
