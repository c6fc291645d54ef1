package vcenter

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

const (
	maxAttempts              = 9
	firstBackoff, maxBackoff = 100 * time.Millisecond, 4 * time.Second
	connectTimeout           = 30 * time.Second
	// maxReplyBytes is far above a page of a thousand VMs with all their devices.
	maxReplyBytes = 512 << 20
)

// transport is a [Session]'s. It lets only reads through, so it can safely
// retry a request that vCenter was too busy for, or whose connection broke.
type transport struct{ *http.Transport }

// newTransport uses the environment's proxy unless proxyURL names one.
func newTransport(server bootstrap.VCenter, address *url.URL, proxyURL string, trust *trust) transport {
	dialer := &net.Dialer{Timeout: connectTimeout}
	proxies := httpproxy.FromEnvironment()
	if proxyURL != "" {
		proxies = &httpproxy.Config{HTTPSProxy: proxyURL}
	}
	proxy, proxyErr := proxies.ProxyFunc()(address)
	base := &http.Transport{
		Proxy:               func(*http.Request) (*url.URL, error) { return proxy, proxyErr },
		TLSClientConfig:     trust.config(),
		TLSHandshakeTimeout: connectTimeout,
		IdleConnTimeout:     time.Minute,
		MaxIdleConnsPerHost: parallelCalls,
		DialContext: func(ctx context.Context, network, to string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, to)
			if isDNSError(err) && proxy == nil && server.Address.IsValid() {
				return dialer.DialContext(ctx, network, net.JoinHostPort(server.Address.String(), strconv.Itoa(server.Port)))
			}
			return conn, err
		},
	}
	if proxy != nil && proxy.Scheme == "https" {
		// Otherwise the proxy's own certificate would be held to vCenter's pin.
		base.DialTLSContext = (&tls.Dialer{NetDialer: dialer}).DialContext
	}
	return transport{base}
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := readBody(request)
	if err != nil {
		return nil, err
	}
	if call := callOf(request, body); !isRead(call) {
		return nil, forbiddenError(call)
	}
	for attempt, pause := 1, firstBackoff; ; attempt, pause = attempt+1, min(2*pause, maxBackoff) {
		response, err := t.try(request, body)
		if err == nil || !isTransient(err) {
			return response, err
		}
		if attempt == maxAttempts {
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				err = errors.New("closed the connection before a whole reply")
			}
			return nil, diag.WithFix(fmt.Errorf("%w, %d times in a row", err, maxAttempts), unhealthyFix)
		}
		select {
		case <-request.Context().Done():
			return nil, err
		case <-time.After(pause + rand.N(pause/4)): // nodes that boot together must not retry together
		}
	}
}

func readBody(request *http.Request) ([]byte, error) {
	if request.Body == nil {
		return nil, nil
	}
	defer func() { _ = request.Body.Close() }()
	return io.ReadAll(request.Body)
}

// try sends a request and reads the whole reply, so that a break half way counts as a failed attempt.
func (t transport) try(request *http.Request, body []byte) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Body, request.ContentLength = http.NoBody, int64(len(body))
	if len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	response, err := t.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func(wire io.Closer) { _ = wire.Close() }(response.Body)
	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return nil, busyError(response.StatusCode)
	}
	reply, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxReplyBytes))
	if err != nil {
		return nil, err
	}
	if err := checkReply(request, response.StatusCode, reply); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(reply))
	return response, nil
}

type busyError int

func (e busyError) Error() string {
	return fmt.Sprintf("answered %d %s", int(e), http.StatusText(int(e)))
}

// isTransient reports whether a failure may be gone at the next attempt.
func isTransient(err error) bool {
	_, busy := errors.AsType[busyError](err)
	return busy || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) ||
		strings.Contains(err.Error(), "server closed idle connection") // net/http does not export this one
}

func isDNSError(err error) bool {
	_, unknown := errors.AsType[*net.DNSError](err)
	_, noAddress := errors.AsType[*net.AddrError](err)
	return unknown || noAddress
}
