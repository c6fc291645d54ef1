package watchers

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
)

const releasedStatus = `{"version":1,"reports":{"cp-1":{"time":"2026-03-01T12:00:00Z","problem":"rejected","fix":"rotate"},` +
	`"cp-2":{"time":"2026-03-01T12:00:05Z"}},"rejected":["0a1b2c3d"],"loggingIn":"cp-2"}`

func TestTheReleasedStatusIsReadAndWrittenBack(t *testing.T) {
	client := serve(t, statusLease(releasedStatus))
	err := Update(t.Context(), client, &change.Gate{}, func(status *Status) {
		if status.Reports["cp-1"].Fix != "rotate" || len(status.Rejected) != 1 {
			t.Errorf("read %+v", status)
		}
	})
	lease, unread := client.CoordinationV1().Leases("kubeadm-vsphere").Get(t.Context(), "recover-status", metav1.GetOptions{})
	if got := lease.Annotations["kubeadm-vsphere.dev/watchers"]; err != nil || unread != nil || got != releasedStatus {
		t.Errorf("wrote %s: %v, %v", got, err, unread)
	}
}

func TestALaterStatusIsNotOverwritten(t *testing.T) {
	err := Update(t.Context(), serve(t, statusLease(`{"version":2}`)), &change.Gate{}, func(*Status) {})
	if !errors.Is(err, format.ErrNewer) {
		t.Errorf("got %v", err)
	}
}

const releasedFencingStatus = `{"version":1,"reports":{"cp-1":{"time":"2026-03-01T12:00:00Z","fencing":{"problem":"no","fix":"mend"}},` +
	`"cp-2":{"time":"2026-03-01T12:00:05Z","fencing":{}}},"fenced":{"w-1":"2026-03-01T11:00:00Z","w-2":"2026-03-01T11:30:00Z"}}`

func TestTheReleasedStatusWithFencingIsRead(t *testing.T) {
	status, err := Read(t.Context(), serve(t, statusLease(releasedFencingStatus)))
	if err != nil || *status.Reports["cp-1"].Fencing != (Fencing{"no", "mend"}) || status.Reports["cp-2"].Fencing == nil {
		t.Fatalf("read %+v, %v", status, err)
	}
	if lately := status.FencedLately(status.Reports["cp-2"].Time); len(lately) != 1 || lately[0] != "w-2" {
		t.Errorf("fenced in the last hour: %v", lately)
	}
}
