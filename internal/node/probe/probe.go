// Package probe tries TCP connections from this machine, and ping where they fail.
package probe

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// Outcome is what became of a connection.
type Outcome string

// The outcomes.
const (
	Connected Outcome = "connected"
	// Refused means that the target, or a firewall, has turned the connection down.
	Refused Outcome = "refused"
	// TimedOut means that nothing came back.
	TimedOut Outcome = "timed-out"
	// Unreachable is any other error, such as the lack of a route.
	Unreachable Outcome = "unreachable"
)

// Echo is what became of a ping.
type Echo string

// Only root can ping, so without an answer there are two cases.
const (
	Answered   Echo = "answered"
	Unanswered Echo = "unanswered"
	NotSent    Echo = "not-sent"
)

// Result is how one target answered.
type Result struct {
	Target netip.AddrPort `json:"target"`
	TCP    Outcome        `json:"tcp"`
	// Error and Ping are set only where TCP has failed.
	Error string `json:"error,omitempty"`
	Ping  Echo   `json:"ping,omitempty"`
}

// attemptLimit leaves time for one lost SYN. A new connection then gets a new source port, and so perhaps another path.
const attemptLimit = 2500 * time.Millisecond

// All probes the targets side by side, and tries each again until it connects or patience has passed.
func All(ctx context.Context, targets []netip.AddrPort, patience time.Duration) ([]Result, error) {
	results := make([]Result, len(targets))
	var probes sync.WaitGroup
	for i, target := range targets {
		probes.Go(func() { results[i] = one(ctx, target, patience) })
	}
	probes.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return results, nil
}

func one(ctx context.Context, target netip.AddrPort, patience time.Duration) Result {
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var failure error
	// An attempt runs to its own end, so that the last error is the network's and not the deadline's.
	_ = wait.Until(patient, 500*time.Millisecond, func(context.Context) error {
		failure = connect(ctx, target)
		return failure
	})
	if failure == nil {
		return Result{Target: target, TCP: Connected}
	}
	return Result{Target: target, TCP: outcomeOf(failure), Error: failure.Error(), Ping: ping(ctx, target.Addr())}
}

func connect(ctx context.Context, target netip.AddrPort) error {
	dialer := net.Dialer{Timeout: attemptLimit}
	connection, err := dialer.DialContext(ctx, "tcp", target.String())
	if err == nil {
		_ = connection.Close()
	}
	return err
}

func outcomeOf(failure error) Outcome {
	if networkErr, ok := errors.AsType[net.Error](failure); ok && networkErr.Timeout() {
		return TimedOut
	}
	if errors.Is(failure, syscall.ECONNREFUSED) {
		return Refused
	}
	return Unreachable
}
