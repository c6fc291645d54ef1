package probe_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/probe"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

func TestAnOpenAndAClosedPort(t *testing.T) {
	open, closed := netip.MustParseAddrPort(testport.Listen(t).Addr().String()), testport.Reserve(t)
	results, err := probe.All(t.Context(), []netip.AddrPort{open, closed}, 0)
	if err != nil {
		t.Fatal(err)
	}
	ping := probe.NotSent
	if raw, err := net.ListenPacket("ip4:icmp", "127.0.0.1"); err == nil { // a container's root may lack the capability
		_ = raw.Close()
		ping = probe.Answered
	}
	if results[0] != (probe.Result{Target: open, TCP: probe.Connected}) {
		t.Errorf("the open port gives %+v", results[0])
	}
	if got := results[1]; got.TCP != probe.Refused || got.Error == "" || got.Ping != ping {
		t.Errorf("the closed port gives %+v, want a refusal and the ping %s", got, ping)
	}
}

func TestAnInterruptedProbeHasNoResult(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	results, err := probe.All(ctx, []netip.AddrPort{testport.Reserve(t)}, time.Hour)
	if results != nil || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, %v", results, err)
	}
}
