package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

const crdKind = "CustomResourceDefinition"

// stage orders objects so that each finds what it needs.
type stage int

const (
	namespaces stage = iota
	definitions
	settings
	workloads
	customResources
	// A webhook comes last, or it would be asked before its pod runs.
	webhooks
)

func stageOf(object *manifest.Object) stage {
	switch id := object.ID(); {
	case id.Group == "" && id.Kind == "Namespace":
		return namespaces
	case id.Kind == crdKind:
		return definitions
	case id.Group == "admissionregistration.k8s.io", id.Kind == "APIService":
		return webhooks
	case object.PodSpec() != nil:
		return workloads
	case !scheme.Scheme.IsGroupRegistered(id.Group):
		return customResources
	}
	return settings
}

// compareWorkloads covers the addons and their Secrets.
func (c *comparison) compareWorkloads(ctx context.Context) error {
	wanted, err := c.wantedObjects(ctx)
	if err != nil {
		return err
	}
	if err := c.checkPodNetwork(wanted); err != nil {
		return err
	}
	foreign, err := c.checkInstalled(ctx, wanted)
	if err != nil || c.refusal() != nil {
		return err
	}
	staged, err := c.compareObjects(ctx, wanted, foreign)
	if err != nil {
		return err
	}
	c.namespaces = staged[namespaces]
	if err := c.addMissingNamespaces(ctx, wanted); err != nil {
		return err
	}
	secrets, restarts, err := c.compareSecrets(ctx)
	if err != nil {
		return err
	}
	fencing, err := c.compareFencingSecret(ctx)
	if err != nil {
		return err
	}
	// A foreign addon goes before its configuration is overwritten, and before our own pods start.
	for _, workload := range foreign {
		c.add(Change{Action: Delete, Subject: workload.String(), do: func(ctx context.Context, _ *change.Gate) error {
			return c.objects.deleteAndWait(ctx, idOf(workload), workload.UID)
		}})
	}
	c.add(slices.Concat(staged[definitions], staged[settings], secrets, fencing, staged[workloads], restarts,
		staged[customResources], staged[webhooks])...)
	for _, step := range slices.Concat(staged[workloads], restarts) {
		if step.Action != Create && (step.Subject == provider.String() || step.Subject == csiController.String()) {
			c.Restarted = lists.Union(c.Restarted, step.Subject)
		}
	}
	return c.prune(ctx, wanted)
}

// wantedObjects gives each object the namespace that kubectl would.
func (c *comparison) wantedObjects(ctx context.Context) ([]*manifest.Object, error) {
	wanted, err := manifest.Parse("addons.yaml", c.Addons)
	if err != nil {
		return nil, err
	}
	for _, object := range wanted {
		kind := object.GroupVersionKind()
		var namespaced bool
		if definition := definitionOf(wanted, kind.GroupKind()); definition != nil {
			scope, _, _ := unstructured.NestedString(definition.Object, "spec", "scope")
			namespaced = scope == "Namespaced"
		} else if mapping, err := c.objects.kinds.RESTMappingWithContext(ctx, kind.GroupKind(), kind.Version); meta.IsNoMatchError(err) {
			return nil, diag.Problems{{
				Message: fmt.Sprintf("the cluster has no kind %s in %s, which %s needs", kind.Kind, kind.GroupVersion(), object.ID()),
				Fix:     "add its CustomResourceDefinition to manifests; where an operator installs that, add the object once the operator runs",
			}}
		} else if err != nil {
			return nil, fmt.Errorf("look up the kind of %s: %w", object.ID(), err)
		} else {
			namespaced = mapping.Scope.Name() == meta.RESTScopeNameNamespace
		}
		if namespaced {
			object.SetNamespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
		} else {
			object.SetNamespace("")
		}
	}
	return wanted, nil
}

func definitionOf(objects []*manifest.Object, kind schema.GroupKind) *manifest.Object {
	for _, object := range objects {
		group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
		name, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
		if object.GetKind() == crdKind && group == kind.Group && name == kind.Kind {
			return object
		}
	}
	return nil
}

// compareObjects has the API server try every object, so that one that it rejects is found before any is written.
func (c *comparison) compareObjects(
	ctx context.Context, wanted []*manifest.Object, foreign []kube.Workload,
) (map[stage][]Change, error) {
	staged := map[stage][]Change{}
	var changing []*manifest.Object
	var problems diag.Problems
	byStage := func(a, b *manifest.Object) int { return cmp.Compare(stageOf(a), stageOf(b)) }
	for _, object := range slices.SortedStableFunc(slices.Values(wanted), byStage) {
		id := object.ID()
		live, err := c.objects.get(ctx, id, object.GroupVersionKind().Version)
		if err != nil {
			return nil, err
		}
		// What manifests only amends, such as CoreDNS's ConfigMap, is not ours to delete later.
		if isBuiltIn(object) {
			c.addToRecord(id)
		} else if live == nil || isOurs(live) {
			c.addToRecord(id)
			annotateAsOurs(object)
		}
		step := Change{Subject: id.String(), do: func(ctx context.Context, _ *change.Gate) error {
			if err := c.objects.write(ctx, object); err != nil || !hasStaleLastApplied(object, live, true) {
				return err
			}
			return c.objects.removeAnnotation(ctx, id, corev1.LastAppliedConfigAnnotation)
		}}
		deletedFirst := slices.ContainsFunc(foreign, func(w kube.Workload) bool { return idOf(w) == id })
		outcome, err := c.objects.apply(ctx, object, metav1.DryRunAll)
		switch {
		case deletedFirst && c.objects.couldBeCreated(ctx, object),
			live == nil && (err == nil || needsEarlier(object, changing, err)):
			step.Action = Create
		case err == nil:
			step.Action, step.Diff = describeUpdate(live, outcome)
			if step.Action == "" && hasStaleLastApplied(object, live, false) {
				step.Action, step.Diff = Update, "the annotation "+corev1.LastAppliedConfigAnnotation+" goes: it may hold an old password\n"
			} else if step.Action == "" {
				continue
			}
		case needsEarlier(object, changing, err):
			step.Action = Update
		case live != nil && apierrors.IsInvalid(err) && c.mayReplace(object, live) && c.objects.couldBeCreated(ctx, object):
			step.Action, step.Diff = Replace, "it cannot be changed in place: "+immutableFields(err)+"\n"
			step.do = func(ctx context.Context, _ *change.Gate) error {
				if err := c.objects.deleteAndWait(ctx, id, live.GetUID()); err != nil {
					return err
				}
				return c.objects.write(ctx, object)
			}
		case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsNotFound(err):
			problems = append(problems, diag.Problem{Message: fmt.Sprintf("the API server rejects %s: %v", id, err),
				Fix: "correct it under manifests or patches; if an object that this tool did not install is in the way, delete that one"})
			continue
		default:
			return nil, fmt.Errorf("try %s: %w", id, err)
		}
		changing, staged[stageOf(object)] = append(changing, object), append(staged[stageOf(object)], step)
	}
	return staged, problems.Err()
}

// needsEarlier reports whether a trial failed only for want of an object that will be written before.
func needsEarlier(object *manifest.Object, earlier []*manifest.Object, err error) bool {
	id := object.ID()
	switch {
	case definitionOf(earlier, id.GroupKind()) != nil:
		return true
	case apierrors.IsNotFound(err) && manifest.Find(earlier, manifest.ID{Kind: "Namespace", Name: id.Namespace}) != nil:
		return true
	case strings.HasSuffix(id.Kind, "RoleBinding"):
		// For an account that may not bind every role, the API server looks the role up.
		return apierrors.IsNotFound(err) && len(earlier) > 0
	}
	// Admission looks up a pod's service account and priority class.
	return id.Kind == "Pod" && apierrors.IsForbidden(err) && len(earlier) > 0
}

// replaceable lists the kinds that have fields which cannot change, and that hold no data.
var replaceable = []string{
	"DaemonSet.apps", "Deployment.apps", "Job.batch", "StorageClass.storage.k8s.io", "CSIDriver.storage.k8s.io",
	"RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io",
}

// mayReplace lets adoption delete only what stands in the place of a built-in addon.
func (c *comparison) mayReplace(wanted *manifest.Object, live metav1.Object) bool {
	return slices.Contains(replaceable, wanted.ID().GroupKind().String()) && (isOurs(live) || c.Adopt && isBuiltIn(wanted))
}

// addMissingNamespaces creates a namespace that a Secret or the record needs, where git has yet to bring it.
func (c *comparison) addMissingNamespaces(ctx context.Context, wanted []*manifest.Object) error {
	secrets := c.secretIDs()
	if c.Fencing != nil {
		secrets = append(secrets, fencingSecret)
	}
	for _, id := range secrets {
		namespace := manifest.ID{Kind: "Namespace", Name: id.Namespace}
		if manifest.Find(wanted, namespace) != nil {
			continue
		}
		if live, err := c.objects.get(ctx, namespace); err != nil {
			return err
		} else if live == nil {
			object := &manifest.Object{}
			object.SetGroupVersionKind(namespace.GroupKind().WithVersion("v1"))
			object.SetName(namespace.Name)
			c.namespaces = append(c.namespaces, Change{Action: Create, Subject: namespace.String(),
				do: func(ctx context.Context, _ *change.Gate) error { return c.objects.write(ctx, object) }})
		}
	}
	return nil
}
