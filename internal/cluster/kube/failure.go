package kube

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
)

const (
	fixDown = "see that a control plane's VM runs, and there `crictl ps -a` and `crictl logs` for kube-apiserver and etcd; " +
		"if both run, check the load balancer or kube-vip, and the route from this machine"
	fixRenew = "run `kubeadm-vsphere certs renew`; for a workstation's own kubeconfig, `kubeadm-vsphere kubeconfig` prints a new one"
	fixClock = "set the clock and keep it right with NTP; a VM takes its time from its ESXi host when it starts or resumes"
)

// AccessError says in plain words why the API server cannot be used at all.
type AccessError struct {
	message, fix string
	cause        error
}

func (e *AccessError) Error() string { return e.message }

// Fix says what to do.
func (e *AccessError) Fix() string { return e.fix }

func (e *AccessError) Unwrap() error { return e.cause }

// Timeout passes on the cause's answer, which net/url asks for without unwrapping.
func (e *AccessError) Timeout() bool {
	failure, ok := errors.AsType[net.Error](e.cause)
	return ok && failure.Timeout()
}

// explainingTransport turns the failures of a connection into an [AccessError], for every call of every command.
type explainingTransport struct {
	next   http.RoundTripper
	config *rest.Config
}

// WrappedRoundTripper lets client-go reach the transport's connections.
func (t explainingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t explainingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	var failure *AccessError
	switch {
	case request.Context().Err() != nil: // the caller has its own words for that
	case err != nil:
		failure = connectionFailure(t.config.Host, err)
	case response.StatusCode == http.StatusUnauthorized:
		failure = clientCertificateFailure(t.config, response)
	}
	if failure == nil {
		return response, err
	}
	if response != nil {
		_ = response.Body.Close()
	}
	return nil, failure
}

// connectionFailure returns nil for an error that it does not know.
func connectionFailure(server string, err error) *AccessError {
	failure := func(problem, fix string) *AccessError {
		return &AccessError{"the API server at " + server + " " + problem, fix, err}
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		// Go gives this one reason for both ends of a certificate's validity.
		if now := time.Now(); now.Before(invalid.Cert.NotBefore) {
			return failure(fmt.Sprintf("has a certificate that is valid from %s, and this machine's clock is behind: it shows %s",
				stamp(invalid.Cert.NotBefore), stamp(now)),
				fixClock+". If this clock is right, the control plane's was ahead: correct that one, then "+fixRenew)
		}
		return failure(expiry("has a certificate that", invalid.Cert, "this machine's", time.Now()), renewalOf(invalid.Cert))
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return failure("has a certificate from another authority than the expected one",
			"if the cluster was made anew, copy its admin.conf from a control plane; otherwise something else answers at that address")
	}
	if mismatch, ok := errors.AsType[x509.HostnameError](err); ok {
		return failure("has a certificate that does not name "+mismatch.Host,
			"connect by the cluster's endpoint, or add that name to the API server's certSANs and make its certificate again")
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok && operation.Op == "proxyconnect" {
		return failure("is behind a proxy that cannot be reached", "add the API server to NO_PROXY, or correct HTTPS_PROXY or proxy-url")
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return failure("cannot be reached: the name "+lookup.Name+" does not resolve", "add the name to DNS or to this machine's /etc/hosts")
	}
	timeout, isNetwork := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return failure("is down: nothing listens there", fixDown)
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return failure("is down or out of reach: no machine answers at that address", fixDown)
	case errors.Is(err, syscall.ECONNRESET):
		return hungUp(server, err)
	case isNetwork && timeout.Timeout():
		return Silent(server, err)
	}
	return nil
}

// Silent is the error for an API server that does not answer in time.
func Silent(server string, err error) *AccessError {
	return &AccessError{"the API server at " + server + " is down or out of reach: it does not answer", fixDown, err}
}

func hungUp(server string, err error) *AccessError {
	return &AccessError{"the API server at " + server + " is down: the connection ends without an answer", fixDown, err}
}

// clientCertificateFailure explains a refused login by the dates of the kubeconfig's certificate, or returns nil.
// The API server judges them by its own clock, and says only "Unauthorized".
func clientCertificateFailure(config *rest.Config, response *http.Response) *AccessError {
	text := config.CertData
	if len(text) == 0 && config.CertFile != "" {
		text, _ = os.ReadFile(config.CertFile) // what cannot be read explains nothing
	}
	certificates, err := certutil.ParseCertsPEM(text)
	if err != nil {
		return nil
	}
	now, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return nil
	}
	own, cause := certificates[0], apierrors.NewUnauthorized("Unauthorized")
	subject := "the kubeconfig's certificate for " + own.Subject.CommonName
	switch {
	case now.Before(own.NotBefore):
		return &AccessError{fmt.Sprintf("%s is valid from %s, and the clock of the API server at %s is behind: it shows %s",
			subject, stamp(own.NotBefore), config.Host, stamp(now)), "on the control planes, " + fixClock, cause}
	case now.After(own.NotAfter):
		return &AccessError{expiry(subject, own, "the API server's", now), renewalOf(own), cause}
	}
	return nil
}

func expiry(subject string, certificate *x509.Certificate, whose string, now time.Time) string {
	return fmt.Sprintf("%s expired on %s; %s clock shows %s", subject, stamp(certificate.NotAfter), whose, stamp(now))
}

func renewalOf(certificate *x509.Certificate) string {
	const unless = "if that time is wrong, set the clock; otherwise "
	switch name := certificate.Subject.CommonName; {
	case certificate.IsCA && name == "kubernetes":
		return unless + "replace the cluster's certificate authority by hand, which kubeadm does not renew"
	case strings.HasPrefix(name, "system:node:"):
		return unless + "run `kubeadm-vsphere certs renew` on a workstation, which brings this kubelet back"
	}
	return unless + fixRenew
}

func stamp(at time.Time) string { return at.UTC().Format("2006-01-02 15:04 MST") }

// explain words the failure of a call that client-go has given up on. what names the call, for an error that is only its own.
// The transport leaves these alone, since client-go tries again only if it recognises them.
func (c *Client) explain(what string, err error) error {
	if failure, ok := errors.AsType[*AccessError](err); ok {
		return failure
	}
	server := "the API server at " + c.Config.Host
	switch {
	case errors.Is(err, io.EOF):
		return hungUp(c.Config.Host, err)
	case apierrors.IsUnauthorized(err):
		return &AccessError{server + " does not accept the kubeconfig's login", "log in again, or copy admin.conf from a control plane", err}
	case apierrors.IsInternalError(err), apierrors.IsServiceUnavailable(err), apierrors.IsTimeout(err), apierrors.IsServerTimeout(err):
		return &AccessError{fmt.Sprintf("%s cannot serve, as when it or etcd is down: %v", server, err), fixDown, err}
	}
	return fmt.Errorf("%s: %w", what, err)
}
