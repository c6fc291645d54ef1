package vcenter

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// RejectedError says that vCenter refused a login.
type RejectedError struct {
	Server, User string
	// NoRole means that the password is right, and the account has no role on anything.
	NoRole bool
}

func (e *RejectedError) Error() string {
	if e.NoRole {
		return fmt.Sprintf("vCenter %s knows %s but gives that account no role", e.Server, e.User)
	}
	return fmt.Sprintf("vCenter %s rejected the login of %s; it is not tried again, since vCenter locks accounts", e.Server, e.User)
}

// Fix says what to do about it.
func (e *RejectedError) Fix() string {
	if e.NoRole {
		return "give it the roles that `kubeadm-vsphere check --print-roles` prints"
	}
	return "check the password, that the name has its domain (NAME@DOMAIN), and that the account is not locked"
}

// UntrustedError says that a vCenter's certificate failed verification. Nothing was sent over that connection.
type UntrustedError struct {
	Server      string
	Certificate bootstrap.Certificate
	// Pinned means that a thumbprint is set and differs. Otherwise Reason says what is wrong.
	Pinned bool
	Reason error
}

func (e *UntrustedError) Error() string {
	problem := "is not the one that thumbprint pins"
	if !e.Pinned {
		problem = fmt.Sprintf("is not trusted (%v)", e.Reason)
	}
	return fmt.Sprintf("the certificate of vCenter %s %s, so no password was sent to it\n  its SHA-256 thumbprint is %s",
		e.Server, problem, e.Certificate.SHA256)
}

// Fix says what to do about it.
func (e *UntrustedError) Fix() string {
	const compare = "compare that with the certificate that the vSphere Client shows; "
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](e.Reason); ok && invalid.Reason == x509.Expired {
		return "check this machine's clock; if it is right, renew the certificate in vCenter, since no thumbprint makes the addons accept it"
	}
	if e.Pinned {
		return compare + "if it was renewed, set vcenters[].thumbprint to this value"
	}
	return compare + "then set vcenters[].thumbprint to this value, or caFile to the authority that signed it"
}

// wrapError names the vCenter in an error, if there is one, and drops the HTTP client's wrapping.
func wrapError(ctx context.Context, server bootstrap.VCenter, err error) error {
	if err == nil {
		return nil
	}
	if untrusted, ok := errors.AsType[*UntrustedError](err); ok {
		return untrusted
	}
	if rejected, ok := errors.AsType[*RejectedError](err); ok {
		return rejected
	}
	name := "vCenter " + server.HostPort()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return diag.WithFix(fmt.Errorf("%s did not answer in time (%w)", name, context.Cause(ctx)),
			"check that it is healthy, or allow more time with --timeout")
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", name, context.Cause(ctx))
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && (failed.Op == "dial" || failed.Op == "proxyconnect") {
		return diag.WithFix(fmt.Errorf("%s cannot be reached: %w", name, failed),
			"check the server's name and port, and HTTPS_PROXY and NO_PROXY")
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// IsRejected reports whether err is, or wraps, a [*RejectedError].
func IsRejected(err error) bool {
	_, rejected := errors.AsType[*RejectedError](err)
	return rejected
}
