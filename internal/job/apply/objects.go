package apply

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

const (
	fieldManager = "kubeadm-vsphere"
	// managedBy is the label that has fieldManager as its value on every built-in addon.
	managedBy = "app.kubernetes.io/managed-by"
	// createdBy is the annotation that has it on each object of the user's manifests that this tool created.
	createdBy = "kubeadm-vsphere.dev/created-by"
)

// objects reads and writes objects of any kind.
type objects struct {
	client dynamic.Interface
	kinds  *restmapper.DeferredDiscoveryRESTMapper
	// forAgent says that a GitOps agent is to own what is written.
	forAgent bool
}

func newObjects(client *kube.Client, forAgent bool) *objects {
	return &objects{client.Dynamic, restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery())), forAgent}
}

func (o *objects) resource(ctx context.Context, id manifest.ID, versions ...string) (dynamic.ResourceInterface, error) {
	mapping, err := o.kinds.RESTMappingWithContext(ctx, id.GroupKind(), versions...)
	if err != nil {
		return nil, err
	}
	return o.client.Resource(mapping.Resource).Namespace(id.Namespace), nil
}

// get returns nil for an object, or a whole kind, that does not exist.
func (o *objects) get(ctx context.Context, id manifest.ID, versions ...string) (*unstructured.Unstructured, error) {
	var live *unstructured.Unstructured
	resource, err := o.resource(ctx, id, versions...)
	if err == nil {
		live, err = resource.Get(ctx, id.Name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("get %s: %w", id, err)
	}
	return live, nil
}

// apply is a server-side apply that takes fields from other managers. With dryRun it only shows the outcome.
func (o *objects) apply(ctx context.Context, object *manifest.Object, dryRun ...string) (*unstructured.Unstructured, error) {
	resource, err := o.resource(ctx, object.ID(), object.GroupVersionKind().Version)
	if err != nil {
		return nil, err
	}
	data, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return resource.Patch(ctx, object.GetName(), types.ApplyPatchType, data, metav1.PatchOptions{
		FieldManager: fieldManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun,
	})
}

// write applies an object, and waits for its kind if the definition has only just been written.
func (o *objects) write(ctx context.Context, object *manifest.Object) error {
	err := wait.For(ctx, func(ctx context.Context) error {
		_, err := o.apply(ctx, object)
		if !meta.IsNoMatchError(err) {
			return wait.Permanent(err)
		}
		o.kinds.Reset()
		return err
	})
	if err != nil || !o.forAgent {
		return err
	}
	return o.release(ctx, object.ID())
}

func (o *objects) removeAnnotation(ctx context.Context, id manifest.ID, key string) error {
	resource, err := o.resource(ctx, id)
	if err == nil {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, key)
		_, err = resource.Patch(ctx, id.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	}
	return err
}

// couldBeCreated reports whether nothing but the existing object of that name stands in an object's way.
func (o *objects) couldBeCreated(ctx context.Context, object *manifest.Object) bool {
	resource, err := o.resource(ctx, object.ID(), object.GroupVersionKind().Version)
	if err == nil {
		_, err = resource.Create(ctx, &object.Unstructured, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	return apierrors.IsAlreadyExists(err)
}

// delete removes the object with that UID, and never a later one of its name.
func (o *objects) delete(ctx context.Context, id manifest.ID, uid types.UID, propagation metav1.DeletionPropagation) error {
	resource, err := o.resource(ctx, id)
	if err == nil {
		err = resource.Delete(ctx, id.Name,
			metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: &propagation})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// deleteAndWait returns once the object is gone and, for a workload, its pods too.
func (o *objects) deleteAndWait(ctx context.Context, id manifest.ID, uid types.UID) error {
	propagation := metav1.DeletePropagationBackground
	if id.Group == "apps" || id.Group == "batch" {
		propagation = metav1.DeletePropagationForeground
	}
	if err := o.delete(ctx, id, uid, propagation); err != nil {
		return err
	}
	return wait.For(ctx, func(ctx context.Context) error {
		live, err := o.get(ctx, id)
		switch {
		case err != nil && ctx.Err() != nil:
			return err // the wait then reports the last reason
		case live == nil:
			return wait.Permanent(err)
		case live.GetUID() != uid:
			return wait.Permanent(diag.WithFix(fmt.Errorf("something has created %s again", id), "stop whatever installs it, and run this again"))
		}
		return diag.WithFix(errors.New("it is still being deleted"),
			"a pod on a dead node holds it up; recover or remove that node, and run this again")
	})
}

// isBuiltIn reports whether an object belongs to this tool's own addons, whoever applied it.
func isBuiltIn(object metav1.Object) bool { return object.GetLabels()[managedBy] == fieldManager }

// isOurs is false for an object that was there before this tool, or that somebody has made anew under the same name.
func isOurs(object metav1.Object) bool {
	return isBuiltIn(object) || object.GetAnnotations()[createdBy] == fieldManager
}

func annotateAsOurs(object metav1.Object) {
	object.SetAnnotations(labels.Merge(labels.Set{createdBy: fieldManager}, object.GetAnnotations()))
}
