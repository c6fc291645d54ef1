package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Watchers of two releases exclude each other only while they use one Lease.
const (
	releasedLeases = "/apis/coordination.k8s.io/v1/namespaces/kubeadm-vsphere/leases"
	releasedLease  = `{"kind":"Lease","apiVersion":"coordination.k8s.io/v1",` +
		`"metadata":{"name":"recover-watch","namespace":"kubeadm-vsphere"},` +
		`"spec":{"holderIdentity":"cp-1_K7QW2MZD","leaseDurationSeconds":45,` +
		`"acquireTime":"2026-03-01T12:00:00.000000Z","renewTime":"2026-03-01T12:00:00.000000Z","leaseTransitions":0}}`
)

// watchBeside runs a watcher against a stand-in API server that holds a Lease, or none.
// It returns the first Lease that the watcher writes, or nothing once the watcher has only read it three times.
func watchBeside(t *testing.T, lease string) (written string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var mutex sync.Mutex
	reads := 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, releasedLeases):
			body, _ := io.ReadAll(r.Body)
			if written == "" {
				written = strings.TrimSpace(string(body))
			}
			_, _ = w.Write(body)
			cancel()
		case r.URL.Path == releasedLeases+"/recover-watch" && lease != "":
			fmt.Fprint(w, lease)
			reads++
			if reads == 3 {
				cancel()
			}
		case r.URL.Path == "/api/v1/namespaces/kubeadm-vsphere/configmaps/vsphere-nodes":
			fmt.Fprint(w, `{"kind":"ConfigMap","apiVersion":"v1"}`)
		default:
			http.NotFound(w, r)
		}
	}))
	client, err := kube.ForConfig(&rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
	if err == nil {
		err = (&Watcher{Client: client, Gate: &change.Gate{}, Interval: time.Second}).Run(ctx)
	}
	server.Close()
	if err != nil || !errors.Is(ctx.Err(), context.Canceled) {
		t.Fatalf("the watcher ended with %v after %d reads of the Lease, and its context with %v", err, reads, ctx.Err())
	}
	return written
}

func TestAWatcherWaitsWhileAReleasedOneHoldsTheLease(t *testing.T) {
	if written := watchBeside(t, releasedLease); written != "" {
		t.Errorf("it takes the Lease: %s", written)
	}
}

func TestTheWatchersLeaseIsWrittenAsReleased(t *testing.T) {
	written := watchBeside(t, "")
	var lease coordinationv1.Lease
	if err := json.Unmarshal([]byte(written), &lease); err != nil || lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "" {
		t.Fatalf("the Lease has no holder (%v): %s", err, written)
	}
	// The holder and the times differ from run to run.
	varying := regexp.MustCompile(`("holderIdentity"|Time"):"[^"]+"`)
	if varying.ReplaceAllString(written, "$1") != varying.ReplaceAllString(releasedLease, "$1") {
		t.Errorf("the Lease is\n%s\nwant\n%s", written, releasedLease)
	}
}

// Watchers of two releases keep each other from a rejected login only while they agree on its digest.
func TestALoginHasTheReleasedDigest(t *testing.T) {
	got, err := digest(vcenter.Access{
		Server:  bootstrap.VCenter{Server: "vc.example.com", Port: 443},
		Account: bootstrap.Account{User: "k8s@vsphere.local", Password: "secret"},
	})
	if got != "ddbb2ab7" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
