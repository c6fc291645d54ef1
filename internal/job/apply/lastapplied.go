package apply

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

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

func (o *objects) removeLastApplied(ctx context.Context, id manifest.ID) error {
	resource, err := o.resource(ctx, id)
	if err != nil {
		return err
	}
	_, err = resource.Patch(ctx, id.Name, types.MergePatchType, removeAnnotation(corev1.LastAppliedConfigAnnotation),
		metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

// removeAnnotation returns a merge patch.
func removeAnnotation(key string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, key)
}
