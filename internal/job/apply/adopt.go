package apply

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

var (
	provider      = manifest.ID{Group: "apps", Kind: "DaemonSet", Namespace: metav1.NamespaceSystem, Name: addons.ProviderName}
	csiController = manifest.ID{Group: "apps", Kind: "Deployment", Namespace: addons.CSINamespace, Name: addons.CSIControllerName}
)

func idOf(w kube.Workload) manifest.ID {
	id := manifest.ID{Group: appsv1.GroupName, Kind: string(w.Kind), Namespace: w.Namespace, Name: w.Name}
	if w.Kind == kube.Pods {
		id.Group = corev1.GroupName
	}
	return id
}

// checkInstalled checks the cloud provider and CSI driver that run, and returns the foreign workloads that must be deleted.
func (c *comparison) checkInstalled(ctx context.Context, wanted []*manifest.Object) ([]kube.Workload, error) {
	planned, err := snapshotOf(wanted)
	if err != nil {
		return nil, err
	}
	var found []kube.Workload
	check := func(running []*kube.Addon, successor *kube.Addon, reader cloudconfig.Reader) error {
		for _, addon := range running {
			// The built-in addons have nothing to put in the place of a Windows plugin.
			if addon.Pod.NodeSelector[corev1.LabelOSStable] == "windows" {
				continue
			}
			if successor != nil {
				c.checkDowngrade(addon, successor)
			}
			if isBuiltIn(addon) {
				continue
			}
			if foreign := c.readForeign(addon, reader); c.mayAdopt(foreign) {
				found = append(found, addon.Workload)
				if err := c.noteLeftovers(ctx, foreign, wanted); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if err := check(c.live.Providers(), planned.Provider(), cloudconfig.Provider); err != nil || c.cluster.CSI == nil {
		return found, err
	}
	err = check(c.live.CSIWorkloads(), planned.CSIController(), cloudconfig.CSI)
	return found, err
}

// snapshotOf lets the addons to come be searched like those that run.
func snapshotOf(objects []*manifest.Object) (*kube.Snapshot, error) {
	s := &kube.Snapshot{}
	if object := manifest.Find(objects, provider); object != nil {
		s.DaemonSets = make([]appsv1.DaemonSet, 1)
		if err := object.Into(&s.DaemonSets[0]); err != nil {
			return nil, err
		}
	}
	if object := manifest.Find(objects, csiController); object != nil {
		s.Deployments = make([]appsv1.Deployment, 1)
		return s, object.Into(&s.Deployments[0])
	}
	return s, nil
}

// unpublishedProvider has no image. Earlier releases of this tool installed it, and it must be possible to replace it.
const unpublishedProvider = "v1.29.2"

func (c *comparison) checkDowngrade(running, successor *kube.Addon) {
	was, is := running.Tag(), successor.Tag()
	_, errWas := version.ParseGeneric(was)
	_, errIs := version.ParseGeneric(is)
	switch {
	case was == unpublishedProvider && isBuiltIn(running) && running.Ready == 0:
	case release.IsBefore(is, was):
		c.note(checks.AddonDowngrade.Finding(running.String(), fmt.Sprintf("runs %s, and would go back to %s", was, is),
			"see that kubernetesVersion and the bundle are up to date, or name that release under images in cluster.yaml"))
	case (errWas != nil || errIs != nil) && c.Adopt && !isBuiltIn(running) && running.Container.Image != successor.Container.Image:
		c.note(checks.AddonDowngrade.Finding(running.String(),
			fmt.Sprintf("runs %s, and the tags do not tell whether %s is earlier", running.Container.Image, successor.Container.Image),
			"if it is not, pass --ignore-checks "+checks.AddonDowngrade.ID))
	}
}

// foreignAddon was installed by other means. Its file is empty, and config nil, where they cannot be read.
type foreignAddon struct {
	*kube.Addon
	file   kube.File
	config *cloudconfig.Config
}

func (c *comparison) readForeign(addon *kube.Addon, reader cloudconfig.Reader) foreignAddon {
	foreign := foreignAddon{Addon: addon}
	var err error
	if foreign.file, err = c.live.Config(addon); err == nil {
		foreign.config, err = cloudconfig.Parse(reader, foreign.file.String(), foreign.file.Data)
	}
	// checkCSIIdentity speaks for the driver's file.
	if err != nil && c.Adopt && reader == cloudconfig.Provider {
		c.note(checks.NotChecked.As(bootstrap.SeverityWarning).Finding(addon.String(), "has a configuration that cannot be read: "+err.Error(),
			"see for yourself that it makes no NSX load balancers or routes, which the built-in provider would not keep up"))
	}
	return foreign
}

// mayAdopt says in a finding why not.
func (c *comparison) mayAdopt(foreign foreignAddon) bool {
	refuse := func(check checks.Check, message, fix string) bool {
		c.note(check.Finding(foreign.String(), message, fix))
		return false
	}
	const notOurs = "was not installed by kubeadm-vsphere"
	owner, dead := metav1.GetControllerOf(foreign), c.deadNodesOf(foreign.Workload)
	switch {
	case c.LoginsOnly:
		return refuse(checks.AddonNotOurs, notOurs+", so the Secrets that apply writes are not known to be the ones that it reads",
			"take it over first, with apply --adopt")
	case c.Addons == nil:
		return refuse(checks.AddonNotOurs.As(bootstrap.SeverityWarning), notOurs,
			"remove it before the bundle's addons are applied, so that two never run")
	case !c.Adopt:
		return refuse(checks.AddonNotOurs, notOurs+", and two must never run",
			"see what `kubeadm-vsphere apply --adopt --dry-run` would do to take it over")
	case metav1.HasAnnotation(foreign.ObjectMeta, corev1.MirrorPodAnnotationKey):
		return refuse(checks.AddonNotOurs,
			"is a static pod, which only its node can stop", "move its file out of /etc/kubernetes/manifests on "+foreign.Pod.NodeName)
	case foreign.config != nil && slices.ContainsFunc(foreign.config.Rest, cloudconfig.Setting.IsNSX):
		return refuse(checks.AddonNotOurs, "makes NSX load balancers or routes, which the built-in provider would not keep up",
			"if the cluster does not need them, take the NSX sections out of its configuration first")
	case owner != nil:
		return refuse(checks.AddonNotOurs,
			fmt.Sprintf("belongs to %s %s, which would bring it back", owner.Kind, owner.Name), "remove it there first")
	case len(dead) > 0:
		return refuse(checks.AddonNotOurs,
			"has a pod on "+term.List(dead)+", where no kubelet answers to stop it, "+
				"so the cluster would be left with neither the old addons nor the new",
			"first bring the node back, or run `kubeadm-vsphere recover` or `remove` for it")
	}
	for _, key := range gitOpsKeys {
		if metav1.HasLabel(foreign.ObjectMeta, key) || metav1.HasAnnotation(foreign.ObjectMeta, key) {
			return refuse(checks.AddonNotOurs, "has "+key+", so a GitOps agent would bring it back",
				"take it out of the agent's care and remove that mark; or set gitOps and let the agent apply the bundle's addons")
		}
	}
	return true
}

// deadNodesOf names the nodes on which a workload's pod would never end.
// The controller manager ends those on a node that is out of service.
func (c *comparison) deadNodesOf(workload kube.Workload) (names []string) {
	for _, pod := range c.live.PodsOf(workload) {
		node := c.live.Node(pod.Spec.NodeName)
		if node != nil && kube.ReadyCondition(node).Status == corev1.ConditionUnknown && !kube.HasTaint(node, corev1.TaintNodeOutOfService) {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// gitOpsKeys are the labels and annotations by which Flux, Argo CD and Fleet know their objects.
var gitOpsKeys = []string{
	"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name",
	"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "objectset.rio.cattle.io/hash",
}

// noteLeftovers names what else came with a foreign addon. It stays, since this tool did not install it.
func (c *comparison) noteLeftovers(ctx context.Context, foreign foreignAddon, wanted []*manifest.Object) error {
	if release := foreign.Annotations["meta.helm.sh/release-name"]; release != "" {
		forget := change.Command{Name: "kubectl",
			Args: []string{"-n", foreign.Annotations["meta.helm.sh/release-namespace"], "delete", "secret", "-l", "owner=helm,name=" + release}}
		warning := checks.ObjectKept.Finding("Helm release "+release,
			"still counts the adopted objects as its own: `helm uninstall` would delete them, and `helm upgrade` undo them",
			"make Helm forget it: "+forget.String())
		if !slices.Contains(c.Findings, warning) {
			c.note(warning)
		}
	}

	var left []string
	leave := func(id manifest.ID) {
		if manifest.Find(wanted, id) == nil && !slices.Contains(c.secretIDs(), id) && !slices.Contains(left, id.String()) {
			left = append(left, id.String())
		}
	}
	if file := foreign.file; file.Name != "" {
		leave(manifest.ID{Kind: string(file.Kind), Namespace: file.Namespace, Name: file.Name})
	}
	if foreign.config != nil {
		for _, vcenter := range foreign.config.VCenters {
			if vcenter.SecretName != "" {
				leave(manifest.ID{Kind: "Secret", Namespace: vcenter.SecretNamespace, Name: vcenter.SecretName})
			}
		}
	}
	bindings, err := c.client.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list ClusterRoleBindings: %w", err)
	}
	account := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: foreign.Namespace, Name: foreign.Pod.ServiceAccountName}
	for _, binding := range bindings.Items {
		if slices.Contains(binding.Subjects, account) {
			leave(manifest.ID{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding", Name: binding.Name})
		}
	}
	if len(left) > 0 {
		c.note(checks.ObjectKept.Finding(foreign.String(),
			"leaves behind logins or rights that the built-in addons do not need: "+term.List(left),
			"delete them once `kubeadm-vsphere doctor` finds no error"))
	}
	return nil
}
