//go:build e2eupstream

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// leader returns the one node that has the endpoint's address, on its second NIC.
func (u *upstream) leader(t *testing.T, dead ...*lab.Node) (leader *lab.Node) {
	t.Helper()
	lab.Eventually(t, "one node has "+virtualIP, func() error {
		var holders []string
		for _, node := range u.Nodes() {
			if !slices.Contains(dead, node) && node.Run(t, "ip", "address", "show", "dev", "eth1", "to", virtualIP) != "" {
				leader, holders = node, append(holders, node.Name)
			}
		}
		if len(holders) != 1 {
			return fmt.Errorf("it is on %v", holders)
		}
		return nil
	})
	return leader
}

func (u *upstream) metricsClosed(t *testing.T) {
	for _, node := range u.Nodes() {
		lab.Eventually(t, "kube-vip runs on "+node.Name, func() error {
			if found := node.Try(t, "pgrep", "--exact", "kube-vip"); found.ExitCode != 0 {
				return fmt.Errorf("pgrep: %s", found)
			}
			return nil
		})
		listeners := node.Run(t, "ss", "--listening", "--tcp", "--numeric", "--processes")
		open := strings.Contains(listeners, `"kube-vip"`) || strings.Contains(listeners, ":2112 ")
		if open || !strings.Contains(listeners, `"kube-apiserver"`) {
			t.Errorf("on %s, want the API server and not kube-vip among:\n%s", node.Name, listeners)
		}
	}
}

func (u *upstream) powerOffLeader(t *testing.T) {
	u.dead = u.leader(t)
	u.attach(t, movingClaim, u.dead.Name, u.VCenter)
	endpoint := u.watchEndpoint(t)
	u.dead.PowerOff(t)
	t.Logf("%s has taken over from %s", u.leader(t, u.dead).Name, u.dead.Name)
	absence := endpoint.longestAbsence(t)
	expectFaster(t, "the endpoint's absence", absence, 45*time.Second)
	if absence < 5*time.Second {
		t.Errorf("kube-vip's lease lasts 15s, so the watch has missed the failover")
	}
}

// endpointWatch reads an object through the endpoint, five times a second and each time over a new connection.
// A ping would also be answered by an API server that has lost its etcd member.
type endpointWatch struct {
	stop context.CancelFunc

	mutex      sync.Mutex
	lastAnswer time.Time
	longestGap time.Duration
}

// watchEndpoint starts a watch, and returns after its first answer.
func (u *upstream) watchEndpoint(t *testing.T) *endpointWatch {
	t.Helper()
	config := u.RESTConfig(t)
	tlsConfig, err := rest.TLSConfigFor(config)
	fatalIf(t, err)
	client := http.Client{
		Transport: &http.Transport{DialContext: u.Dial, TLSClientConfig: tlsConfig, DisableKeepAlives: true},
		Timeout:   2 * time.Second,
	}
	ctx, stop := context.WithCancel(t.Context())
	w := &endpointWatch{stop: stop}
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			response, err := client.Get(config.Host + "/api/v1/namespaces/default")
			if err != nil {
				continue
			}
			response.Body.Close()
			if response.StatusCode == http.StatusOK {
				w.noteAnswer()
			}
		}
	})
	t.Cleanup(running.Wait)
	w.waitForAnswer(t)
	return w
}

func (w *endpointWatch) noteAnswer() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !w.lastAnswer.IsZero() {
		w.longestGap = max(w.longestGap, time.Since(w.lastAnswer))
	}
	w.lastAnswer = time.Now()
}

// waitForAnswer returns the longest gap so far, once there is an answer that is newer than the call.
func (w *endpointWatch) waitForAnswer(t *testing.T) (longestGap time.Duration) {
	t.Helper()
	since := time.Now()
	lab.Eventually(t, "the endpoint answers", func() error {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		longestGap = w.longestGap
		if w.lastAnswer.Before(since) {
			return fmt.Errorf("its last answer was at %s", w.lastAnswer)
		}
		return nil
	})
	return longestGap
}

// longestAbsence ends the watch, once the endpoint is there.
func (w *endpointWatch) longestAbsence(t *testing.T) time.Duration {
	t.Helper()
	defer w.stop()
	return w.waitForAnswer(t)
}
