//go:build realbin

package upgrade

import (
	"context"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestANodeWhoseSecondFamilyPassedThePlanPassesTheVerification(t *testing.T) {
	c := upgradedCluster(t)
	w := c.oldWorker(t)
	status := `{"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.21"}, {"type": "InternalIP", "address": "2001:db8::21"}]}}`
	_, err := c.admin.CoreV1().Nodes().Patch(t.Context(), "w-1", types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, take(ctx, w.turn(t)))
	if got := w.state(t)["node"]; !strings.HasPrefix(got, "v1.34.3, cordoned false, under way false") {
		t.Errorf("the node is left at %s", got)
	}
}
