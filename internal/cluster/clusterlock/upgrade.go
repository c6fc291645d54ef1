package clusterlock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// BeginUpgrade takes the lock for a node's upgrade, or refuses. It writes nothing if the node holds it
// already: the caller has the node's own lock, which proves that the earlier run is dead.
//
// The hold never expires. Nothing could renew it while the API server restarts,
// and a run that was cut short may have left etcd a member down.
func BeginUpgrade(ctx context.Context, client *kube.Client, gate *change.Gate, holder Holder) error {
	if holder.Worker {
		return markWorker(ctx, client, gate, holder)
	}
	own, err := newLease(holder, holder.Node)
	if err != nil {
		return err
	}
	return takeLease(ctx, client, gate, holder, own)
}

func markWorker(ctx context.Context, client *kube.Client, gate *change.Gate, holder Holder) error {
	if err := refuse(ctx, client, holder); err != nil {
		return err
	}
	node, err := client.CoreV1().Nodes().Get(ctx, holder.Node, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read Node %s: %w", holder.Node, err)
	}
	if metav1.HasAnnotation(node.ObjectMeta, markAnnotation) {
		return nil
	}
	holder.Since = time.Now().UTC().Truncate(time.Second)
	text, err := json.Marshal(mark{Version: format, Holder: holder})
	if err != nil {
		return err
	}
	err = gate.Do("mark Node "+holder.Node+" as being upgraded", func() error { return setMark(ctx, client, holder.Node, new(string(text))) })
	if err != nil {
		return err
	}
	// A rollout or a removal may have taken the Lease meanwhile.
	if err := refuse(ctx, client, holder); err != nil {
		return errors.Join(err, EndUpgrade(ctx, client, gate, holder))
	}
	return nil
}

// setMark removes the mark if value is nil.
func setMark(ctx context.Context, client *kube.Client, node string, value *string) error {
	annotations, err := json.Marshal(map[string]*string{markAnnotation: value})
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":%s}}`, annotations)
	_, err = client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// EndUpgrade ends the hold of a node's upgrade, if it has one. It waits for an API server that restarts.
func EndUpgrade(ctx context.Context, client *kube.Client, gate *change.Gate, holder Holder) error {
	if !holder.Worker {
		return gate.Do("give back "+leasePlace, func() error {
			return keepTrying(ctx, outageLimit, func(ctx context.Context) error { return deleteLease(ctx, client, holder.Node) })
		})
	}
	return gate.Do("clear the upgrade's mark on Node "+holder.Node, func() error {
		return keepTrying(ctx, outageLimit, func(ctx context.Context) error {
			if err := setMark(ctx, client, holder.Node, nil); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	})
}
