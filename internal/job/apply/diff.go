package apply

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// describeUpdate compares an object with what applying would make of it. The action is empty if that is the same.
func describeUpdate(live, outcome *unstructured.Unstructured) (Action, string) {
	before, after := stripServerFields(live), stripServerFields(outcome)
	switch {
	case reflect.DeepEqual(before, after):
		return "", ""
	case isBuiltIn(outcome) && !isBuiltIn(live) && live.GetKind() != "Namespace":
		// Another installer's configuration may hold a login in any form.
		return Adopt, ""
	case live.GetKind() == "Secret":
		was, _, _ := unstructured.NestedStringMap(before.Object, "data")
		is, _, _ := unstructured.NestedStringMap(after.Object, "data")
		return Update, keyDiff(was, is)
	}
	return Update, textDiff(before, after)
}

// hasStaleLastApplied reports whether kubectl's copy of an object must go. A server-side apply leaves
// that annotation as it is, with any password in it. Changing says that the object will be written anyway.
func hasStaleLastApplied(wanted *manifest.Object, live *unstructured.Unstructured, changing bool) bool {
	if live == nil {
		return false
	}
	text, annotated := live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	switch {
	case !annotated:
		return false
	case !isBuiltIn(wanted):
		// The user's kubectl may still need it.
		return changing && (live.GetKind() == "Secret" || redact.Lines([]string{text})[0] != text)
	case changing:
		return true
	}
	// A copy of the built-in object stays: whoever applies the bundle with kubectl would only bring it back.
	var applied metav1.PartialObjectMetadata
	return json.Unmarshal([]byte(text), &applied) != nil || !isBuiltIn(&applied)
}

// stripServerFields leaves out what the API server and controllers keep for themselves.
func stripServerFields(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	delete(object.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	annotations := object.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	delete(annotations, "deprecated.daemonset.template.generation")
	delete(annotations, "deployment.kubernetes.io/revision")
	if len(annotations) == 0 {
		annotations = nil
	}
	object.SetAnnotations(annotations)
	return object
}

// textDiff compares the real lines and prints the redacted ones, so that a changed password shows as a change.
func textDiff(before, after *unstructured.Unstructured) string {
	was, shownWas := yamlLines(before)
	is, shownIs := yamlLines(after)
	var text strings.Builder
	write := func(mark string, lines []string) {
		for _, line := range lines {
			text.WriteString(mark + line + "\n")
		}
	}
	for _, hunk := range difflib.NewMatcher(was, is).GetGroupedOpCodes(2) {
		first, last := hunk[0], hunk[len(hunk)-1]
		fmt.Fprintf(&text, "@@ -%d,%d +%d,%d @@\n", first.I1+1, last.I2-first.I1, first.J1+1, last.J2-first.J1)
		for _, step := range hunk {
			if step.Tag == 'e' {
				write(" ", shownWas[step.I1:step.I2])
				continue
			}
			write("-", shownWas[step.I1:step.I2])
			write("+", shownIs[step.J1:step.J2])
		}
	}
	return text.String()
}

func yamlLines(object *unstructured.Unstructured) (lines, shown []string) {
	text, _ := toyaml.Marshal(object.Object) // it was decoded from JSON
	lines = strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	return lines, redact.Lines(lines)
}

// valueDiff has a line for each entry that goes and for each that comes.
func valueDiff(prefix string, before, after map[string]string) string {
	var text strings.Builder
	for _, key := range changedKeys(before, after) {
		if value, ok := before[key]; ok {
			fmt.Fprintf(&text, "-%s%s=%s\n", prefix, key, value)
		}
		if value, ok := after[key]; ok {
			fmt.Fprintf(&text, "+%s%s=%s\n", prefix, key, value)
		}
	}
	return text.String()
}

// keyDiff names the entries that differ, and shows no value.
func keyDiff(before, after map[string]string) string {
	var text strings.Builder
	for _, key := range changedKeys(before, after) {
		fmt.Fprintf(&text, "key %s changes\n", key)
	}
	return text.String()
}

func changedKeys(before, after map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool {
		was, had := before[key]
		is, has := after[key]
		return had == has && was == is
	})
}

// immutableFields names the fields that the API server would not change.
func immutableFields(err error) string {
	var fields []string
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			fields = append(fields, cause.Field)
		}
	}
	return strings.Join(slices.Compact(fields), ", ")
}
