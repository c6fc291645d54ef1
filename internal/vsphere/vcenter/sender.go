package vcenter

import (
	"context"
	"errors"
	"net"
	"net/http"
	"regexp"
	"sync"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

// sender is what a [Writer] and a [Fencer] have in common: a session to read with, and clients of their own to write with.
type sender struct {
	session *Session
	gate    *change.Gate
	// These share the session's logins.
	soapWrites soap.RoundTripper
	restWrites *rest.Client
	// awaited holds the references of the tasks that this sender has started and still waits for.
	awaited sync.Map
}

// connectSender logs in. The sender can send the writes that allowed matches, and no others.
func (a Access) connectSender(ctx context.Context, gate *change.Gate, allowed *regexp.Regexp) (*sender, error) {
	session, err := a.Connect(ctx)
	if err != nil {
		return nil, err
	}
	vim := session.vim
	once := transport{vim.Transport.(transport).Clone()}
	// net/http replays a request only on a connection that it has used before. And an idle one that
	// vCenter has closed would make a write that was never sent look like one whose reply was lost.
	once.DisableKeepAlives = true
	writes := writeTransport{once: once, allowed: allowed}

	soapWrites := vim.NewServiceClient(vim25.Path, vim25.Namespace)
	soapWrites.Transport, soapWrites.CheckRedirect, soapWrites.Jar, soapWrites.Version = writes, vim.CheckRedirect, vim.Jar, vim.Version
	restWrites := rest.NewClient(vim)
	restWrites.Transport, restWrites.CheckRedirect = writes, vim.CheckRedirect
	return &sender{session: session, gate: gate, soapWrites: emptyReplyCheck{soapWrites}, restWrites: restWrites}, nil
}

// gatePassed is the key of a context value that only [sender.send] sets.
type gatePassed struct{}

// send passes the gate, and runs a write. what reads as an order.
func (s *sender) send(ctx context.Context, what string, write func(context.Context) error) error {
	return s.gate.Do(what, func() error {
		return s.explain(write(context.WithValue(ctx, gatePassed{}, true)))
	})
}

// writeTransport sends a write once, if it is an allowed one and has passed the gate.
type writeTransport struct {
	once    transport
	allowed *regexp.Regexp
}

func (t writeTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := readBody(request)
	if err != nil {
		return nil, err
	}
	if call := callOf(request, body); !t.allowed.MatchString(call) || request.Context().Value(gatePassed{}) == nil {
		return nil, forbiddenError(call)
	}
	response, err := t.once.try(request, body)
	if err != nil && !neverSent(err) {
		return nil, lostReplyError{err}
	}
	return response, err
}

func neverSent(err error) bool {
	_, untrusted := errors.AsType[*UntrustedError](err)
	failed, ok := errors.AsType[*net.OpError](err)
	return untrusted || ok && (failed.Op == "dial" || failed.Op == "proxyconnect")
}

// lostReplyError says that vCenter may or may not have carried out a write. A proxy's error page is such a case too.
type lostReplyError struct{ cause error }

func (e lostReplyError) Error() string {
	return "no result came back, so the change may have been made or not: " + e.cause.Error()
}

func (e lostReplyError) Unwrap() error { return e.cause }

// Fix says what to do about it.
func (lostReplyError) Fix() string {
	return "run the command again, which first looks at what has happened; if this goes on, " + unhealthyFix
}

func isLostReply(err error) bool {
	_, lost := errors.AsType[lostReplyError](err)
	return lost
}
