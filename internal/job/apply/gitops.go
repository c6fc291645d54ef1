package apply

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// A server-side apply removes a field only when its last manager drops it. So with gitOps
// this tool must not stay a manager of what it installed, or git could never remove a setting.

// fieldSet is the tree of fields in an entry of managedFields.
type fieldSet map[string]fieldSet

// marks is all that this tool still manages afterwards. Its entry cannot go altogether: on an
// object with no entry, the API server gives every field to a made-up manager at the next apply.
var marks = fieldSet{"f:metadata": {"f:labels": {"f:" + managedBy: {}}, "f:annotations": {"f:" + createdBy: {}}}}

func fieldsOf(entry metav1.ManagedFieldsEntry) (fields fieldSet) {
	text, _ := json.Marshal(entry.FieldsV1)
	_ = json.Unmarshal(text, &fields) // the API server has checked it
	return fields
}

// isHeld reports whether an entry is this tool's, and has more than the marks.
func isHeld(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && !reflect.DeepEqual(fieldsOf(entry), marks)
}

// isAgents reports whether an entry is that of a GitOps agent, which applies the whole object.
func isAgents(entry metav1.ManagedFieldsEntry) bool {
	metadata := fieldsOf(entry)["f:metadata"]
	manages := func(key string) bool {
		return metadata["f:labels"]["f:"+key] != nil || metadata["f:annotations"]["f:"+key] != nil
	}
	return entry.Manager != fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && slices.ContainsFunc(gitOpsKeys, manages)
}

// compareOwnership finds the objects whose fields this tool still holds, as after gitOps was turned on later.
func (c *comparison) compareOwnership(ctx context.Context) error {
	if !c.cluster.GitOps || c.Addons != nil || c.LoginsOnly {
		return nil
	}
	for _, id := range c.record.Objects {
		live, err := c.objects.get(ctx, id)
		if err != nil {
			return err
		}
		if live != nil && isOurs(live) && slices.ContainsFunc(live.GetManagedFields(), isHeld) {
			c.add(c.handOver(ctx, id, live))
		}
	}
	return nil
}

// handOver also removes the fields that the agent has dropped, and that only this tool's hold has kept.
func (c *comparison) handOver(ctx context.Context, id manifest.ID, live *unstructured.Unstructured) Change {
	step := Change{Action: Update, Subject: id.String(), Diff: "its fields are left to the GitOps agent\n",
		do: func(ctx context.Context, _ *change.Gate) error { return c.objects.release(ctx, id) }}
	if !slices.ContainsFunc(live.GetManagedFields(), isAgents) {
		return step
	}
	bare := &manifest.Object{}
	bare.SetGroupVersionKind(live.GroupVersionKind())
	bare.SetNamespace(id.Namespace)
	bare.SetName(id.Name)
	bare.SetUID(live.GetUID()) // so that an object that is deleted meanwhile is not made again
	if isBuiltIn(live) {
		bare.SetLabels(map[string]string{managedBy: fieldManager})
	} else {
		annotateAsOurs(bare)
	}
	outcome, err := c.objects.apply(ctx, bare, metav1.DryRunAll)
	if err != nil {
		step.Diff += "any that git has dropped stay, since they cannot be removed: " + immutableFields(err) + "\n"
		return step
	}
	_, removed := describeUpdate(live, outcome)
	step.Diff += removed
	step.do = func(ctx context.Context, _ *change.Gate) error { return c.objects.write(ctx, bare) }
	return step
}

// release gives up an object's fields, and changes none of them.
func (o *objects) release(ctx context.Context, id manifest.ID) error {
	resource, err := o.resource(ctx, id)
	if err != nil {
		return err
	}
	return wait.For(ctx, func(ctx context.Context) error {
		live, err := o.get(ctx, id)
		if live == nil {
			return wait.Permanent(err)
		}
		patch, err := releasePatch(live)
		if err == nil {
			_, err = resource.Patch(ctx, id.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		if apierrors.IsConflict(err) { // a controller has written the status meanwhile
			return err
		}
		return wait.Permanent(err)
	})
}

func releasePatch(live *unstructured.Unstructured) ([]byte, error) {
	text, _ := json.Marshal(marks) // maps of strings always encode
	kept := &metav1.FieldsV1{}
	if err := json.Unmarshal(text, kept); err != nil {
		return nil, err
	}
	entries := live.GetManagedFields()
	for i := range entries {
		if isHeld(entries[i]) {
			entries[i].FieldsV1 = kept
		}
	}
	return json.Marshal(map[string]metav1.ObjectMeta{"metadata": {ResourceVersion: live.GetResourceVersion(), ManagedFields: entries}})
}
