package upgrade

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

// answeredOnce is the upgrade of w-1 against a stand-in API server that gives one answer, and fails from then on.
func answeredOnce(t *testing.T, answer string) *NodeUpgrade {
	var answered atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if answered.Swap(true) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, answer)
	}))
	t.Cleanup(server.Close)
	client, err := kube.ForConfig(&rest.Config{Host: server.URL})
	must(t, err)
	h, _ := hosttest.New(t, nodeFiles(nil))
	plan, _ := rendered(t, "v1.34.3", "")
	u := &NodeUpgrade{Local: &node.Local{Node: plan.Nodes[1], Host: h}}
	u.Client, u.Target, u.files = client, version.MustParseGeneric("1.34.3"), &Files{}
	return u
}

func TestVerifyGoesByTheNodeAsLastSeen(t *testing.T) {
	u := answeredOnce(t, `{"apiVersion": "v1", "kind": "Node", "status": {"nodeInfo": {"kubeletVersion": "v1.33.4"}}}`)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	findings, err := u.Verify(ctx)
	must(t, err)
	expectFindings(t, findings, "error upgrade-unverified w-1", "reports the kubelet v1.33.4")
}

func TestOnlyAnOutageIsNoLossOfTheLock(t *testing.T) {
	const lease = `{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"annotations": {"kubeadm-vsphere.dev/format": %q}}}`
	for format, want := range map[string]string{"2": "has format 2", "x": "is damaged", "1": "does not say who holds it"} {
		u := answeredOnce(t, fmt.Sprintf(lease, format))
		if err := u.checkStillLocked(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
		must(t, u.checkStillLocked(t.Context()))

		ctx, interrupt := context.WithCancel(t.Context())
		interrupt()
		if err := u.checkStillLocked(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("after Ctrl-C: got %v", err)
		}
	}
}

func TestARestoreWaitsLongOnlyForACordonOrTheLease(t *testing.T) {
	for _, c := range []struct {
		journal journal
		short   bool
	}{{journal{Node: "w-1"}, true}, {journal{Node: "w-1", Cordoned: true}, false}, {journal{Node: "cp-1", Leased: true}, false}} {
		h, _ := hosttest.New(t, nodeFiles(nil))
		restore, dials := &Restore{host: h, journal: c.journal}, 0
		_, err := restore.Finish(t.Context(), func(ctx context.Context) (*kube.Client, error) {
			dials++
			deadline, limited := ctx.Deadline()
			if short := limited && time.Until(deadline) <= 15*time.Second; short != c.short {
				t.Errorf("%+v: the deadline is %s", c.journal, deadline)
			}
			return nil, errors.New("no API server")
		})
		if err != nil || dials != 1 {
			t.Errorf("%+v: %d dials, %v", c.journal, dials, err)
		}
	}
}
