package credentials

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Login is an account with the server that it may be sent to, and the trust for that server.
type Login struct {
	Server bootstrap.VCenter
	// Authorities is the content of Server.CAFile.
	Authorities []byte
	Account     bootstrap.Account
}

type withheldError struct{ error }

// Withheld returns the error for a login that was not sent. The caller skips that vCenter and goes on.
func Withheld(reason, fix string) error { return diag.WithFix(withheldError{errors.New(reason)}, fix) }

// IsWithheld reports whether err is, or wraps, an error of [Withheld].
func IsWithheld(err error) bool {
	_, withheld := errors.AsType[withheldError](err)
	return withheld
}

// ForDiscovered returns the user's login for a vCenter that a cluster, a dump or an imported file names, where
// there is no cluster.yaml. The authorities are those that the source holds for its CAFile, or nil.
//
// If the environment names a server, only that host and port get the login, under the environment's trust.
// Otherwise the user must confirm the server, and the source's trust too if the environment gives none.
// [IsWithheld] holds for the error where the login may not be sent.
func (r *Resolver) ForDiscovered(discovered bootstrap.VCenter, authorities []byte) (Login, error) {
	named, err := VCenterFromEnvironment()
	if err != nil {
		return Login{}, err
	}
	discovered.Port = cmp.Or(discovered.Port, defaultPort)
	host, _, err := bootstrap.ParseServer(discovered.HostPort())
	if err != nil {
		return Login{}, Withheld("your login was not sent, because the vCenter's address "+err.Error(), "correct the address")
	}
	server := bootstrap.VCenter{Server: host, Port: discovered.Port, Address: discovered.Address}

	switch {
	case named.Server != "" && named.HostPort() != server.HostPort():
		return Login{}, Withheld(fmt.Sprintf("your login is for %s, so it was not sent to %s", named.HostPort(), server.HostPort()),
			"if it is for that vCenter too, set VSPHERE_SERVER="+server.HostPort())
	case named.Server != "":
		server, authorities = named, nil
	case named.Thumbprint != "" || named.CAFile != "" || named.Insecure:
		server.Thumbprint, server.CAFile, server.Insecure = named.Thumbprint, named.CAFile, named.Insecure
		authorities = nil
	default:
		server.Thumbprint, server.CAFile, server.Insecure = discovered.Thumbprint, discovered.CAFile, discovered.Insecure
	}
	if named.Server == "" {
		if err := r.confirm(server); err != nil {
			return Login{}, err
		}
	}

	if server.CAFile != "" && authorities == nil {
		if authorities, err = input.ReadFile(server.CAFile); err != nil {
			return Login{}, err
		}
	}
	account, err := r.userAccount(server)
	if diag.IsInput(err) {
		return Login{}, Withheld("there is no account to read "+server.HostPort()+" with", "set VSPHERE_USER and VSPHERE_PASSWORD")
	}
	return Login{server, authorities, account}, err
}

// confirm says where the login would go and asks, before any prompt for a password.
func (r *Resolver) confirm(server bootstrap.VCenter) error {
	whose := "your login"
	if user := fromEnvironment(server).User; user != "" {
		whose = "the login of " + user
	}
	destination := term.Line(fmt.Sprintf("%s to %s", whose, describe(server)))
	withheld := Withheld("neither VSPHERE_SERVER nor GOVC_URL names a vCenter, and nobody confirmed sending "+destination,
		"set VSPHERE_SERVER="+server.HostPort()+" with VSPHERE_THUMBPRINT or GOVC_TLS_CA_CERTS, or pass --yes; "+
			"the login comes from VSPHERE_USER and VSPHERE_PASSWORD")
	switch {
	case r.Yes:
		r.Progress.Printf("--yes allows sending %s", destination)
		return nil
	case r.Ask == nil:
		return withheld
	}
	answer, err := r.Ask("Neither VSPHERE_SERVER nor GOVC_URL names a vCenter. Send "+destination+"? [y/N] ", false)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return withheld
	}
	return nil
}

func describe(server bootstrap.VCenter) string {
	where := server.HostPort()
	if server.Address.IsValid() {
		where += fmt.Sprintf(" (or %s, if DNS does not know that name)", server.Address)
	}
	switch {
	case server.Thumbprint != "":
		return where + ", verified by the thumbprint " + server.Thumbprint
	case server.Insecure:
		return where + ", without verifying its certificate"
	case server.CAFile != "":
		return where + ", verified by the authorities in " + server.CAFile
	}
	return where + ", verified by the system's authorities"
}

// WithTrustHint adds to the fix of a certificate error where trust comes from without a cluster.yaml. Other errors stay as they are.
func WithTrustHint(err error) error {
	if _, untrusted := errors.AsType[*vcenter.UntrustedError](err); untrusted {
		return diag.WithFix(err, "without cluster.yaml, your login takes those from VSPHERE_THUMBPRINT and GOVC_TLS_CA_CERTS")
	}
	return err
}
