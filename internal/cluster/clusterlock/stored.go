package clusterlock

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	// Earlier releases know the Lease by this name, and take any holder but their own node for a rival.
	leaseName      = "kubeadm-vsphere-upgrade"
	leaseNamespace = metav1.NamespaceSystem
	leasePlace     = "Lease " + leaseNamespace + "/" + leaseName

	format           = 1
	formatAnnotation = "kubeadm-vsphere.dev/format"
	holderAnnotation = "kubeadm-vsphere.dev/holder"
	// markAnnotation is on the Node of a worker whose upgrade is unfinished.
	markAnnotation = "kubeadm-vsphere.dev/upgrading"
)

// mark is the value of markAnnotation.
type mark struct {
	Version int `json:"version"`
	Holder
}

// getLease returns nil if there is none.
func getLease(ctx context.Context, client *kube.Client) (*coordinationv1.Lease, error) {
	lease, err := client.CoordinationV1().Leases(leaseNamespace).Get(ctx, leaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("get %s: %w", leasePlace, err)
	}
	return lease, nil
}

func heldBy(lease *coordinationv1.Lease, identity string) bool {
	return lease != nil && ptr.Deref(lease.Spec.HolderIdentity, "") == identity
}

func newLease(holder Holder, identity string) (*coordinationv1.Lease, error) {
	holder.Since = time.Now().UTC().Truncate(time.Second)
	text, err := json.Marshal(holder)
	annotations := map[string]string{formatAnnotation: fmt.Sprint(format), holderAnnotation: string(text)}
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: leaseName, Annotations: annotations},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &identity},
	}, err
}

// leaseHolder reads a Lease. One without a duration is an upgrade's, and one without annotations an earlier release's.
func leaseHolder(lease *coordinationv1.Lease) (Holder, error) {
	if found, present := lease.Annotations[formatAnnotation]; present && found != fmt.Sprint(format) {
		return Holder{}, fmt.Errorf("%s has format %q and this release knows only \"%d\": %w", leasePlace, found, format, kube.ErrNewerFormat)
	}
	holder := Holder{Since: lease.CreationTimestamp.UTC()}
	err := json.Unmarshal([]byte(lease.Annotations[holderAnnotation]), &holder)
	if lease.Spec.LeaseDurationSeconds == nil {
		holder.Command, holder.Node = upgradeCommand, ptr.Deref(lease.Spec.HolderIdentity, "")
	}
	if holder.Node == "" && (err != nil || holder.Command == "") {
		return Holder{}, fmt.Errorf("%s does not say who holds it: if no upgrade, rollout or removal is running, run %s",
			leasePlace, holder.FreeCommand())
	}
	return holder, nil
}

// markHolder reads a marked Node. A mark that is damaged or newer still counts, and only its details are lost.
func markHolder(node *corev1.Node) Holder {
	var found mark
	if json.Unmarshal([]byte(node.Annotations[markAnnotation]), &found) != nil || found.Version != format {
		found = mark{}
	}
	found.Command, found.Node, found.Worker = upgradeCommand, node.Name, true
	return found.Holder
}
