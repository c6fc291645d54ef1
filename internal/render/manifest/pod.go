package manifest

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// PodSpec returns the pod spec inside a built-in workload, to read or to change, and nil for any other object.
func (o *Object) PodSpec() map[string]any {
	var path []string
	switch o.GroupVersionKind().GroupKind().String() {
	case "Pod":
		path = []string{"spec"}
	case "PodTemplate":
		path = []string{"template", "spec"}
	case "ReplicationController", "ReplicaSet.apps", "Deployment.apps", "DaemonSet.apps", "StatefulSet.apps", "Job.batch":
		path = []string{"spec", "template", "spec"}
	case "CronJob.batch":
		path = []string{"spec", "jobTemplate", "spec", "template", "spec"}
	default:
		return nil
	}
	found, _, _ := unstructured.NestedFieldNoCopy(o.Object, path...)
	spec, _ := found.(map[string]any)
	return spec
}

// Images lists the images that kustomize would find: those of containers and
// init containers at any depth, so in custom resources too, but not in their schemas.
func (o *Object) Images() []string {
	if o.GetKind() == "CustomResourceDefinition" {
		return nil
	}
	return imagesIn(o.Object, "")
}

// imagesIn searches the value of a field, or one element of it.
func imagesIn(value any, field string) []string {
	var images []string
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			container, _ := element.(map[string]any)
			if image, _ := container["image"].(string); image != "" && (field == "containers" || field == "initContainers") {
				images = append(images, image)
			}
			images = append(images, imagesIn(element, "")...)
		}
	case map[string]any:
		for key, child := range value {
			images = append(images, imagesIn(child, key)...)
		}
	}
	return images
}

// Flag returns the last value that a container's program gets as --name=value or --name value.
func Flag(c *corev1.Container, name string) (value string) {
	words := slices.Concat(c.Command, c.Args)
	for i, word := range words {
		if given, ok := strings.CutPrefix(word, "--"+name+"="); ok {
			value = given
		} else if word == "--"+name && i+1 < len(words) {
			value = words[i+1]
		}
	}
	return value
}
