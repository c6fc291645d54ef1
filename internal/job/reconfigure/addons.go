package reconfigure

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

const undoFirst = "first undo a change that was cut off"

// HasAddonChanges reports whether kube-proxy or CoreDNS is to change.
func (p *ClusterPlan) HasAddonChanges() bool {
	return slices.ContainsFunc(p.Changes, func(change Change) bool { return controlplane.IsAddon(change.Subject) })
}

// CutOff reports whether a change to those is neither confirmed nor undone.
func (p *ClusterPlan) CutOff() bool { return p.record.Pending != nil }

// ChangeAddons changes kube-proxy and CoreDNS and proves them, or puts both back. The cluster's record is the journal of that.
func (n *Node) ChangeAddons(ctx context.Context, plan *Plan) error {
	p, undo := plan.Cluster, &applied.AddonsUndo{}
	var pods []corev1.Pod
	if p.proxy.needed {
		var err error
		if pods, err = n.listProxyPods(ctx); err != nil {
			return err
		}
		undo.Proxy = &applied.ProxyUndo{Config: p.proxy.config, Image: p.proxy.image, Pods: lists.Map(pods, uidOf), InEffect: !p.proxy.outdated}
	}
	if slices.ContainsFunc(p.Changes, func(change Change) bool { return change.Subject == CoreDNS }) {
		undo.CoreDNS = &p.objects.Deployment(metav1.NamespaceSystem, CoreDNS).Spec
	}
	if err := n.note(ctx, plan, func(record *applied.Cluster) { record.Pending = undo }); err != nil {
		return err
	}
	err := n.applyAddons(ctx, plan, undo, pods)
	if err == nil {
		err = n.note(ctx, plan, func(record *applied.Cluster) {
			record.Addons, record.Pending = p.wanted, nil
			if undo.Proxy != nil {
				record.ProxyInEffect = digestOf(p.proxy.newConfig)
			}
		})
	}
	if err == nil {
		return nil
	}
	n.Progress.Printf("The change has failed; putting the earlier settings back")
	// An interrupt ends the change, but not the undoing.
	if restore := n.UndoAddons(context.WithoutCancel(ctx)); restore != nil {
		return fmt.Errorf("%w\nthe way back failed too: %w", err, restore)
	}
	return diag.WithFix(fmt.Errorf("%w\nthe change is undone, and kube-proxy and CoreDNS run as before", err), correctIt)
}

func (n *Node) applyAddons(ctx context.Context, plan *Plan, undo *applied.AddonsUndo, pods []corev1.Pod) error {
	p := plan.Cluster
	if undo.Proxy != nil {
		if err := n.setProxy(ctx, p.proxy.newConfig, p.proxy.newImage); err != nil {
			return err
		}
		if err := n.restartProxy(ctx, pods, p.proxy.newConfig); err != nil {
			return err
		}
	}
	if undo.CoreDNS == nil {
		return nil
	}
	available := p.coreDNS.Status.AvailableReplicas
	if available == 0 {
		plan.Unproved = append(plan.Unproved, checks.NotChecked.Finding(CoreDNS, "had no available pod before the change, so that is not proved",
			"run `kubeadm-vsphere status` once the cluster has a pod network"))
	}
	if err := n.setCoreDNS(ctx, p.coreDNS.Spec); err != nil {
		return err
	}
	return n.awaitCoreDNS(ctx, available, false)
}

// UndoAddons undoes a change to kube-proxy or CoreDNS that is not confirmed. The caller holds the cluster's lock.
func (n *Node) UndoAddons(ctx context.Context) error {
	objects, err := n.Client.ReadSystem(ctx)
	if err != nil {
		return err
	}
	record, _, err := applied.ReadCluster(objects)
	if err != nil || record.Pending == nil {
		return err
	}
	undo := record.Pending
	var unproved error
	if proxy := undo.Proxy; proxy != nil {
		if err := n.setProxy(ctx, proxy.Config, proxy.Image); err != nil {
			return err
		}
		pods, err := n.listProxyPods(ctx)
		if err != nil {
			return err
		}
		began := lists.Filter(pods, func(pod corev1.Pod) bool { return !slices.Contains(proxy.Pods, pod.UID) })
		unproved = n.restartProxy(ctx, began, proxy.Config)
	}
	if undo.CoreDNS != nil {
		if err := n.setCoreDNS(ctx, *undo.CoreDNS); err != nil {
			return err
		}
		if deployment := objects.Deployment(metav1.NamespaceSystem, CoreDNS); deployment != nil {
			unproved = errors.Join(unproved, n.awaitCoreDNS(ctx, deployment.Status.AvailableReplicas, true))
		}
	}
	return errors.Join(unproved, applied.EditCluster(ctx, n.Client, n.Host.Gate, applied.ControlPlane{}, func(record *applied.Cluster) {
		record.Pending = nil
		if undo.Proxy != nil && undo.Proxy.InEffect {
			record.ProxyInEffect = digestOf(undo.Proxy.Config)
		}
	}))
}
