package watchers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestTheCheckSaysWhyNoWatcherCanFence(t *testing.T) {
	const all = `"cp-1":{"time":"2026-03-01T11:59:50Z","fencing":{"problem":"rejected"}},` +
		`"cp-2":{"time":"2026-03-01T11:59:50Z","fencing":{}},"cp-3":{"time":"2026-03-01T11:59:50Z"},` +
		`"cp-4":{"time":"2026-03-01T11:50:00Z","fencing":{}}`
	// With no leader, cp-2 is about to lead.
	reasons := map[string]string{"cp-1": "cp-1: rejected", "cp-2": "", "cp-3": "does not report", "cp-4": "does not report", "": ""}
	for leader, want := range reasons {
		objects, err := serve(t, heartbeat, reports(all), election(leader, "11:59:58")).Read(t.Context(), kube.Leases)
		if err != nil {
			t.Fatal(err)
		}
		findings, err := CheckFencing(t.Context(), objects, time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC))
		if err != nil || (len(findings) == 0) != (want == "") || !strings.Contains(fmt.Sprint(findings), want) {
			t.Errorf("with the leader %q: got %v, %v; want %q", leader, findings, err, want)
		}
	}
}
