package clusterlock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// BeginUpgrade takes the lock for a node's upgrade or change, or refuses. It writes nothing if the node holds it
// already: the caller has the node's own lock, which proves that the earlier run is dead.
//
// The hold never expires. Nothing could renew it while the API server restarts,
// and a run that was cut short may have left etcd a member down.
func BeginUpgrade(ctx context.Context, client *kube.Client, gate *change.Gate, holder Holder) error {
	if holder.Worker {
		return markWorker(ctx, client, gate, holder)
	}
	return takeLease(ctx, client, gate, holder, newLease(holder, holder.identity(), 0))
}

func markWorker(ctx context.Context, client *kube.Client, gate *change.Gate, holder Holder) error {
	if err := checkFree(ctx, client, holder); err != nil {
		return err
	}
	node, err := client.CoreV1().Nodes().Get(ctx, holder.Node, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read Node %s: %w", holder.Node, err)
	}
	if IsUpgrading(node) {
		return nil
	}
	err = client.PatchNode(ctx, gate, "mark Node "+holder.Node+" as being upgraded", holder.Node, func(node *corev1.Node) error {
		text, err := json.Marshal(mark{Version: formatVersion, Holder: holder})
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, markAnnotation, string(text))
		return err
	})
	if err != nil {
		return err
	}
	// A rollout or a removal may have taken the Lease meanwhile.
	if err := checkFree(ctx, client, holder); err != nil {
		return errors.Join(err, EndUpgrade(ctx, client, gate, holder))
	}
	return nil
}

// EndUpgrade ends the hold of a node's upgrade or change, if it has one. It waits for an API server that restarts.
func EndUpgrade(ctx context.Context, client *kube.Client, gate *change.Gate, holder Holder) error {
	if !holder.Worker {
		return releaseLease(ctx, client, gate, holder.identity(), false, outageLimit)
	}
	clearMark := func(node *corev1.Node) error {
		delete(node.Annotations, markAnnotation)
		return nil
	}
	// All the tries together pass the run's gate as one change.
	return gate.Do("clear the upgrade's mark on Node "+holder.Node, func() error {
		return keepTrying(ctx, outageLimit, func(ctx context.Context) error {
			return kube.IgnoreNotFound(client.PatchNode(ctx, &change.Gate{}, "patch it", holder.Node, clearMark))
		})
	})
}

// IsUpgrading reports whether a worker's Node has the mark of an unfinished upgrade.
func IsUpgrading(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, markAnnotation)
}
