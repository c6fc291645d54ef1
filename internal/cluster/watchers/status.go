// Package watchers is what every `recover --watch` says about itself in the cluster, and the check that one of them can act.
package watchers

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// The watchers' objects, in this tool's namespace.
const (
	ServiceAccount = "recover"
	// ElectionLease is held by the one watcher that acts.
	ElectionLease = "recover-watch"
	// StatusLease holds the [Status]. It is no ConfigMap, since nodes may read those.
	StatusLease = "recover-status"
)

const (
	// Unit runs a watcher on a control plane.
	Unit = "kubeadm-vsphere-recover.service"
	// ReportInterval is how often a watcher repeats its report.
	ReportInterval = 15 * time.Second
	// ForgetCommand has the watchers try a rejected login once more.
	ForgetCommand = "kubectl -n " + kube.Namespace + " delete lease " + StatusLease

	statusAnnotation = "kubeadm-vsphere.dev/watchers"
	statusVersion    = 1
	statusTitle      = "Lease " + kube.Namespace + "/" + StatusLease
)

// Status is what the watchers share.
type Status struct {
	Version int `json:"version"`
	// Reports holds each watcher's last report, by the name of its machine.
	Reports map[string]Report `json:"reports"`
	// Rejected holds a digest of each login that vCenter has rejected, and that no watcher may try.
	Rejected []string `json:"rejected,omitempty"`
	// LoggingIn names the machine whose watcher tries a login that is not proved. The others wait for the result.
	LoggingIn string `json:"loggingIn,omitempty"`
	// Fenced holds when a watcher last set out to power off each node's VM.
	Fenced map[string]time.Time `json:"fenced,omitempty"`
}

// Report is what one watcher says about itself.
type Report struct {
	Time time.Time `json:"time"`
	// Problem says why it cannot act, and is empty if it can.
	Problem string `json:"problem,omitempty"`
	Fix     string `json:"fix,omitempty"`
	// Fencing is nil unless the watcher has fencing on.
	Fencing *Fencing `json:"fencing,omitempty"`
}

func (r Report) isFresh(now time.Time) bool { return now.Sub(r.Time) < reportLife }

// Read returns the status, which is empty until a watcher has written it.
func Read(ctx context.Context, client *kube.Client) (Status, error) {
	lease, err := getLease(ctx, client, StatusLease)
	if err != nil {
		return Status{}, err
	}
	return statusOf(lease)
}

// getLease returns nil if there is none.
func getLease(ctx context.Context, client *kube.Client, name string) (*coordinationv1.Lease, error) {
	lease, err := client.CoordinationV1().Leases(kube.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("get Lease %s/%s: %w", kube.Namespace, name, err)
	}
	return lease, nil
}

func statusOf(lease *coordinationv1.Lease) (Status, error) {
	status := Status{Reports: map[string]Report{}}
	if lease == nil {
		return status, nil
	}
	if err := json.Unmarshal([]byte(lease.Annotations[statusAnnotation]), &status); err != nil {
		return Status{}, diag.WithFix(fmt.Errorf("%s is damaged: %w", statusTitle, err), "run `"+ForgetCommand+"`")
	}
	if status.Reports == nil {
		status.Reports = map[string]Report{}
	}
	return status, format.Check(statusTitle, status.Version, statusVersion)
}

// Update edits the status. Another watcher's change is never overwritten: edit is then called again.
func Update(ctx context.Context, client *kube.Client, gate *change.Gate, edit func(*Status)) error {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultBackoff, raced, func() error {
		lease, err := getLease(ctx, client, StatusLease)
		if err != nil {
			return err
		}
		status, err := statusOf(lease)
		if err != nil {
			return err
		}
		edit(&status)
		status.Version = statusVersion
		text, err := json.Marshal(status)
		if err != nil {
			return err
		}
		return gate.Do("write "+statusTitle, func() error { return write(ctx, client, lease, string(text)) })
	})
}

// write creates the Lease if it is nil.
func write(ctx context.Context, client *kube.Client, lease *coordinationv1.Lease, status string) error {
	leases := client.CoordinationV1().Leases(kube.Namespace)
	if lease != nil {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, statusAnnotation, status)
		_, err := leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	}
	_, err := leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name: StatusLease, Annotations: map[string]string{statusAnnotation: status}, OwnerReferences: ownAccount(ctx, client),
	}}, metav1.CreateOptions{})
	return err
}

// ownAccount returns the watchers' ServiceAccount if the client is logged in as that, so that the Lease is deleted with it.
func ownAccount(ctx context.Context, client *kube.Client) []metav1.OwnerReference {
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return nil // a Lease that is left behind does no harm
	}
	user := review.Status.UserInfo
	if user.Username != "system:serviceaccount:"+kube.Namespace+":"+ServiceAccount || user.UID == "" {
		return nil
	}
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: ServiceAccount, UID: types.UID(user.UID)}}
}
