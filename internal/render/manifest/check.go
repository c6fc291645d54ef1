package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
	strictjson "sigs.k8s.io/json"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// Check decodes an object of a built-in API strictly, and checks that Kubernetes
// 1.minor still serves its version. Custom resources are left to the API server.
func (o *Object) Check(minor int) diag.Problems {
	kind := o.GroupVersionKind()
	if !scheme.Scheme.IsVersionRegistered(kind.GroupVersion()) {
		return nil
	}
	typed, err := scheme.Scheme.New(kind)
	if err != nil {
		return diag.Problems{o.problem("kind", fmt.Sprintf("%s has no kind %s", o.GetAPIVersion(), kind.Kind),
			"correct the kind or the apiVersion")}
	}
	if beta, ok := typed.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		// Recent betas carry a planned date, which often moves; only the past is certain.
		if _, removed := beta.APILifecycleRemoved(); removed <= min(minor, lastCertainRemoval) {
			return diag.Problems{o.problem("apiVersion", fmt.Sprintf("%s left Kubernetes in 1.%d", o.GetAPIVersion(), removed),
				"use the API version that replaced it")}
		}
	}

	data, err := o.MarshalJSON()
	var unknown []error
	if err == nil {
		unknown, err = strictjson.UnmarshalStrict(data, typed)
	}
	fix := "see `kubectl explain " + strings.ToLower(kind.Kind) + "`"
	if err != nil {
		return diag.Problems{o.problem("", strings.TrimPrefix(err.Error(), "json: "), fix)}
	}
	var problems diag.Problems
	for _, err := range unknown {
		if field, ok := errors.AsType[strictjson.FieldError](err); ok {
			problems = append(problems, o.problem(field.FieldPath(), "is not a known field", fix))
		}
	}
	return slices.Concat(problems, o.checkNames(), o.checkContainers())
}

func (o *Object) checkNames() diag.Problems {
	var problems diag.Problems
	require := func(field string, objections []string) {
		if len(objections) > 0 {
			problems = append(problems, o.problem(field, "is not a valid name", "use lower-case letters, digits and hyphens"))
		}
	}
	if o.GetNamespace() != "" {
		require("metadata.namespace", validation.IsDNS1123Label(o.GetNamespace()))
	}
	// Some other kinds, such as roles, take nearly any name.
	if o.PodSpec() != nil {
		require("metadata.name", validation.IsDNS1123Subdomain(o.GetName()))
	}
	return problems
}

// checkContainers finds what a merge patch leaves when it misspells a container's name: one more, without an image.
func (o *Object) checkContainers() diag.Problems {
	var problems diag.Problems
	for _, list := range []string{"initContainers", "containers"} {
		containers, _ := o.PodSpec()[list].([]any)
		for _, entry := range containers {
			container, _ := entry.(map[string]any)
			if image, _ := container["image"].(string); image == "" {
				problems = append(problems, o.problem("", fmt.Sprintf("the container %q has no image", container["name"]),
					"give it one; in a patch, use the name of the container to change"))
			}
		}
	}
	return problems
}

const lastCertainRemoval = 32

func (o *Object) problem(field, message, fix string) diag.Problem {
	problem := diag.Problem{File: o.document.File, Field: field, Message: message, Fix: fix}
	if o.document.Root != nil {
		problem.Line = o.document.Line(strings.TrimSuffix(o.prefix+field, "."))
	}
	if o.GetKind() != "" && o.GetName() != "" {
		problem.Field = strings.TrimSuffix(o.ID().String()+": "+field, ": ")
	}
	return problem
}
