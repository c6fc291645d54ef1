package templates

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

// object is a JSON object of our own settings. kubeadm's types cannot serve
// here: encoding one writes its zero values too.
type object map[string]any

// validator checks a document. It returns it with each value in the form that its field's type has.
type validator func(data []byte) ([]byte, []diag.Problem)

// draft is a document with the steps that made it, so that a problem can be traced to its cause.
type draft struct {
	steps     []step
	validator validator
}

type step struct {
	config kustomize.Config
	// field is the part of cluster.yaml that the step applied. It is empty for our own settings.
	field string
	patch bool
}

func newDraft(base kustomize.Config, validator validator) *draft {
	return &draft{steps: []step{{config: base}}, validator: validator}
}

func (d *draft) last() step { return d.steps[len(d.steps)-1] }

// decodeCurrent decodes what it can of the document. finish validates it.
func decodeCurrent[T any](d *draft) (value T) {
	if data, err := d.last().config.JSON(); err == nil {
		data, _ = decodeStrictly[T](data)
		_ = json.Unmarshal(data, &value)
	}
	return value
}

// isEmpty reports whether the document holds only its apiVersion and kind.
func (d *draft) isEmpty() bool { return len(decodeCurrent[map[string]json.RawMessage](d)) <= 2 }

// set merges our own settings.
func (b *builder) set(d *draft, settings object) {
	data, _ := json.Marshal(settings) // plain values always encode
	b.merge(d, "", data)
}

// merge merges the settings that cluster.yaml has in a field.
func (b *builder) merge(d *draft, field string, settings []byte) {
	merged, err := d.last().config.Merge(settings)
	if err != nil {
		b.report(kustomize.ProblemAt(b.cluster, field, err.Error(), ""))
		return
	}
	d.steps = append(d.steps, step{config: merged, field: field})
}

// patch applies the user's patches that select the document under that name.
func (b *builder) patch(d *draft, name string) {
	for i, patch := range b.patches {
		patched, matched, err := d.last().config.Patch(patch, name)
		b.matched[i] = b.matched[i] || matched
		if err != nil {
			b.report(diag.AsProblems(err)...)
		} else if matched {
			d.steps = append(d.steps, step{config: patched, field: patch.Field, patch: true})
		}
	}
}

// finish validates the document and returns it as YAML.
func (b *builder) finish(d *draft) string {
	data, problems := d.validateStep(len(d.steps) - 1)
	for _, problem := range problems {
		b.report(b.locate(d, problem))
	}
	if len(problems) > 0 {
		return ""
	}
	text, err := encode(data)
	if err != nil {
		b.report(diag.Problem{Message: err.Error()})
	}
	return text
}

func (d *draft) validateStep(i int) ([]byte, []diag.Problem) {
	data, err := d.steps[i].config.JSON()
	if err != nil {
		return nil, []diag.Problem{{Message: err.Error()}}
	}
	return d.validator(data)
}

// locate places a problem at the step that introduced it.
func (b *builder) locate(d *draft, problem diag.Problem) diag.Problem {
	i := len(d.steps) - 1
	for ; i > 0; i-- {
		if _, earlier := d.validateStep(i - 1); !slices.Contains(earlier, problem) {
			break
		}
	}
	switch cause := d.steps[i]; {
	case cause.field == "" && clusterFields[problem.Field] != "":
		return kustomize.ProblemAt(b.cluster, clusterFields[problem.Field], problem.Message, problem.Fix)
	case cause.field == "" || cause.patch:
		message := fmt.Sprintf("%s %s: %s", cause.config.Kind(), problem.Field, problem.Message)
		return kustomize.ProblemAt(b.cluster, cause.field, message, problem.Fix)
	default:
		return kustomize.ProblemAt(b.cluster, cause.field+"."+problem.Field, problem.Message, problem.Fix)
	}
}

// encode writes JSON as YAML, with apiVersion and kind first.
func encode(data []byte) (string, error) {
	var body map[string]json.RawMessage
	if err := json.Unmarshal(data, &body); err != nil {
		return "", err
	}
	header, err := toyaml.Marshal(map[string]json.RawMessage{"apiVersion": body["apiVersion"], "kind": body["kind"]})
	delete(body, "apiVersion")
	delete(body, "kind")
	if err != nil || len(body) == 0 {
		return string(header), err
	}
	rest, err := toyaml.Marshal(body)
	return string(header) + string(rest), err
}

// strictValidator makes a validator that decodes a document into its upstream type and then checks that.
func strictValidator[T any](check func(*T) []diag.Problem) validator {
	return func(data []byte) ([]byte, []diag.Problem) {
		document, err := input.OneDocument("", data)
		if err != nil {
			return nil, []diag.Problem{{Message: err.Error()}}
		}
		data, problems := input.JSONFor[T](document)
		for i := range problems {
			problems[i].Line = 0 // a line of the merged document means nothing to the user
		}
		value := new(T)
		if err := json.Unmarshal(data, value); err != nil {
			return data, append(problems, diag.Problem{Message: err.Error()})
		}
		return data, append(problems, check(value)...)
	}
}

// decodeStrictly only checks a document against its upstream type.
func decodeStrictly[T any](data []byte) ([]byte, []diag.Problem) {
	return strictValidator(func(*T) []diag.Problem { return nil })(data)
}

// and adds a check of the JSON itself, which alone shows which fields are set.
func (j validator) and(check func(data []byte) []diag.Problem) validator {
	return func(data []byte) ([]byte, []diag.Problem) {
		data, problems := j(data)
		if data == nil {
			return nil, problems
		}
		return data, append(problems, check(data)...)
	}
}
