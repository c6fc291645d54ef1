// Package reconfig changes a node's kubelet as a trial: a change stands only once the
// kubelet has stayed healthy with it and reports its values. Anything else is undone.
package reconfig

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Request is the content of a file for `kubelet apply`.
type Request struct {
	Fields kubelet.Fields
	// Dump says that the file is the output of /configz, in which most values are not the user's.
	Dump bool

	document input.Document
}

// ParseRequest reads a KubeletConfiguration or a dump of /configz, strictly.
func ParseRequest(name string, data []byte) (*Request, error) {
	document, err := input.OneDocument(name, data)
	if err != nil {
		return nil, err
	}
	request := &Request{document: document}
	if inner := child(document.Root, "kubeletconfig"); inner != nil {
		request.Dump, request.document.Root = true, inner
		if len(document.Root.Content) > 2 {
			return nil, diag.Problems{document.Problem("kubeletconfig", "has other keys beside it",
				"move the settings into kubeletconfig, and remove the rest")}
		}
	}
	document = request.document
	for _, key := range [][2]string{{"kind", kubelet.Kind}, {"apiVersion", kubelet.APIVersion}} {
		if got := document.Get(key[0]); got != "" && got != key[1] {
			return nil, diag.Problems{document.Problem(key[0], "is "+got+", not "+key[1], "give a KubeletConfiguration, or what /configz returns")}
		}
	}

	strict, problems := input.JSONFor[kubeletv1beta1.KubeletConfiguration](document)
	if len(problems) > 0 {
		// A key that is no field may be a flag's name, which only package kubelet knows.
		lenient, _ := document.JSON()
		_, unknown, _ := kubelet.ParseFields(lenient)
		for i, problem := range problems {
			if slices.Contains(unknown, problem.Field) {
				problems[i].Fix = kubelet.SuggestField(problem.Field)
			}
		}
		return nil, problems
	}
	if request.Fields, _, err = kubelet.ParseFields(strict); err != nil {
		return nil, diag.Problems{{File: name, Message: err.Error(), Fix: "correct the file"}}
	}
	// An empty map merges to nothing.
	maps.DeleteFunc(request.Fields, func(_ string, value kubelet.Value) bool { return value == "{}" })
	if len(request.Fields) == 0 {
		return nil, diag.Problems{{File: name, Message: "sets no field", Fix: "write the fields to change, such as `maxPods: 200`"}}
	}
	return request, nil
}

func child(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

func (r *Request) problem(field, message, fix string) diag.Problem {
	if r == nil || r.document.Root == nil {
		return diag.Problem{Field: field, Message: message, Fix: fix}
	}
	return r.document.Problem(field, message, fix)
}
