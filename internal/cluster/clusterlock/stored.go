package clusterlock

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
)

const (
	// Earlier releases know the Lease by this name, and take any holder but their own node for a rival.
	leaseName      = "kubeadm-vsphere-upgrade"
	leaseNamespace = metav1.NamespaceSystem
	leasePlace     = "Lease " + leaseNamespace + "/" + leaseName

	formatVersion  = 1
	upgradeCommand = "upgrade"
	// changePrefix comes before the Node's name in the identity of a change, which is not that node's upgrade.
	changePrefix     = "change of "
	holderAnnotation = "kubeadm-vsphere.dev/holder"
	// displacedAnnotation is on a removal's Lease if that was an unfinished upgrade's before.
	displacedAnnotation = "kubeadm-vsphere.dev/displaced"
	// markAnnotation is on the Node of a worker whose upgrade is unfinished.
	markAnnotation = "kubeadm-vsphere.dev/upgrading"
)

var errNoHolder = fmt.Errorf("%s does not say who holds it: if no upgrade, rollout or removal is running, run %s",
	leasePlace, Holder{}.FreeCommand())

// mark is the value of markAnnotation.
type mark struct {
	Version int `json:"version"`
	Holder
}

// displaced is the value of displacedAnnotation.
type displaced struct {
	Node    string `json:"node"`
	Upgrade Holder `json:"upgrade"`
}

// newLease returns a Lease that must be renewed within duration or, without one, never expires.
func newLease(holder Holder, identity string, duration time.Duration) *coordinationv1.Lease {
	text, _ := json.Marshal(holder) // strings and a time
	annotations := map[string]string{format.Annotation: strconv.Itoa(formatVersion), holderAnnotation: string(text)}
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: leaseName, Annotations: annotations},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &identity},
	}
	if duration > 0 {
		lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = new(int32(duration.Seconds())), new(metav1.NowMicro())
	}
	return lease
}

// leaseHolder reads a Lease. One without a duration is an upgrade's, and one without annotations an earlier release's.
func leaseHolder(lease *coordinationv1.Lease) (Holder, error) {
	version, present := lease.Annotations[format.Annotation]
	if err := format.CheckText(leasePlace, version, formatVersion); present && err != nil {
		return Holder{}, err
	}
	holder := Holder{Since: lease.CreationTimestamp.UTC()}
	err := json.Unmarshal([]byte(lease.Annotations[holderAnnotation]), &holder)
	switch node, isChange := strings.CutPrefix(ptr.Deref(lease.Spec.HolderIdentity, ""), changePrefix); {
	case isChange:
		holder.Node = node
	case lease.Spec.LeaseDurationSeconds == nil:
		holder.Command, holder.Node = upgradeCommand, node
	}
	if holder.Node == "" && (err != nil || holder.Command == "") {
		return Holder{}, errNoHolder
	}
	return holder, nil
}

// markHolder reads a marked Node. A mark that is damaged or newer still counts, and only its details are lost.
func markHolder(node *corev1.Node) Holder {
	var found mark
	err := json.Unmarshal([]byte(node.Annotations[markAnnotation]), &found)
	if err != nil || format.Check(markAnnotation, found.Version, formatVersion) != nil {
		found = mark{}
	}
	found.Command, found.Node, found.Worker = upgradeCommand, node.Name, true
	return found.Holder
}
