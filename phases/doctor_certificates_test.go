package phases

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// slowMachine is a stand-in for a node that takes its time over one certificate.
type slowMachine struct {
	remote.Machine
	takes time.Duration
}

func (slowMachine) ProgramCurrent() bool { return true }

func (m slowMachine) Run(ctx context.Context, _ remote.Command) (json.RawMessage, error) {
	select {
	case <-time.After(m.takes):
		return json.RawMessage(`{"certificates": [{"name": "kubelet.conf", "expires": "2100-01-01T00:00:00Z"}]}`), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func TestCertificatesAreReadForAsLongAsNodesAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := &bootstrap.Plan{Cluster: &bootstrap.Cluster{}}
		for i := range 1000 {
			plan.Nodes = append(plan.Nodes, bootstrap.Node{
				Name: fmt.Sprint("w-", i), Pool: &bootstrap.Pool{}, IPs: []netip.Addr{netip.MustParseAddr("192.0.2.1")},
				VM: &bootstrap.VM{Power: bootstrap.PoweredOn, Connection: bootstrap.Connected, ToolsRunning: true, Hostname: "w"},
			})
		}
		ctx := run.WithMachines(t.Context(), func(_ context.Context, node bootstrap.Node) (remote.Machine, error) {
			if node.Name == "w-7" {
				return slowMachine{takes: time.Hour}, nil
			}
			return slowMachine{takes: 5 * time.Second}, nil
		})
		start := time.Now()
		seen, findings := certificateCheck{plan: plan}.run(ctx)
		if took := time.Since(start); len(seen) != 999 || took != 3*time.Minute {
			t.Errorf("it has read %d certificates in %s", len(seen), took)
		}
		const want = "no node has answered over SSH for 20s\nnot checked: the certificate files of w-7"
		if len(findings) != 1 || !strings.HasSuffix(findings[0].Message, want) {
			t.Errorf("the findings are %v", findings)
		}
	})
}
