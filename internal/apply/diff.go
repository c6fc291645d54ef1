package apply

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/toyaml"
)

// passwordLine finds a password that somebody has put in a ConfigMap or an argument by hand.
var passwordLine = regexp.MustCompile(`(?i)(password["']?[ \t]*[:=][ \t]*|://[^/\s:@]+:)\S.*`)

// describeUpdate compares an object with what applying would make of it. The action is empty if that is the same.
func describeUpdate(live, outcome *unstructured.Unstructured) (Action, string) {
	before, after := essence(live), essence(outcome)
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
	return Update, passwordLine.ReplaceAllString(textDiff(toYAML(before), toYAML(after)), "${1}[redacted]")
}

// essence leaves out what the API server and controllers keep for themselves.
func essence(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	delete(object.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	annotations := object.GetAnnotations()
	for _, key := range []string{corev1.LastAppliedConfigAnnotation, "deprecated.daemonset.template.generation", "deployment.kubernetes.io/revision"} {
		delete(annotations, key)
	}
	if len(annotations) == 0 {
		annotations = nil
	}
	object.SetAnnotations(annotations)
	return object
}

func toYAML(object *unstructured.Unstructured) string {
	text, _ := toyaml.Marshal(object.Object) // it was decoded from JSON
	return string(text)
}

func textDiff(before, after string) string {
	text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{ // it writes to memory
		A: slices.Collect(strings.Lines(before)), B: slices.Collect(strings.Lines(after)), Context: 2,
	})
	return text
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

// fixedFields names the fields that the API server would not change.
func fixedFields(err error) string {
	var fields []string
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			fields = append(fields, cause.Field)
		}
	}
	return strings.Join(slices.Compact(fields), ", ")
}
