// Package vcenter is all that talks to vCenter.
//
// A [Session] reads vCenters into a [bootstrap.Topology], in bulk: one call for a thousand VMs, never one for each.
// It cannot change anything, since its transport lets only reads through.
//
// A [Writer] makes, starts and destroys the VMs that carry a cluster's mark, and a [Fencer] powers off a VM that hangs.
// Each write passes the gate and is sent once. After a lost reply they look at what has happened, and go on from there.
package vcenter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"sync"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// Session is a login to one vCenter that can only read. It renews itself when it has expired, and is safe for concurrent use.
type Session struct {
	server  bootstrap.VCenter
	proxy   string
	account bootstrap.Account
	trust   *trust
	vim     *vim25.Client
	rest    *rest.Client
	pbm     soap.RoundTripper
	// The tagging API has a login of its own, which is made only if tags are read.
	vimLogin, restLogin login

	mu sync.Mutex
	// user is the account's name as vCenter spells it.
	user string
	// usedViews are the container views of finished reads. The next discovery, or the logout, destroys them.
	usedViews []ref
}

// Connect verifies a vCenter's certificate and then logs in, once. The authorities,
// in PEM, are the content of the server's caFile. The error is, or wraps, an
// [*UntrustedError] or a [*RejectedError] where that is the cause.
func Connect(ctx context.Context, server bootstrap.VCenter, authorities []byte, account bootstrap.Account) (*Session, error) {
	return Access{Server: server, Authorities: string(authorities), Account: account}.Connect(ctx)
}

func connect(ctx context.Context, server bootstrap.VCenter, proxy string, trust *trust, account bootstrap.Account) (*Session, error) {
	s := &Session{server: server, proxy: proxy, account: account, trust: trust}
	s.vimLogin = login{logIn: s.loginSOAP, logOut: s.logoutSOAP, expired: isNotAuthenticated}
	s.restLogin = login{logIn: s.loginREST, logOut: s.logoutREST, expired: isUnauthorized}

	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	if err := s.open(ctx); err != nil {
		s.Close()
		return nil, wrapError(ctx, server, err)
	}
	return s, nil
}

func isNotAuthenticated(err error) bool { return fault.Is(err, &types.NotAuthenticated{}) }

func isUnauthorized(err error) bool { return rest.IsStatusError(err, http.StatusUnauthorized) }

func (s *Session) open(ctx context.Context) (err error) {
	if s.vim, err = dial(ctx, s.server, s.proxy, s.trust); err != nil {
		return err
	}
	content := s.vim.ServiceContent
	managers := []*ref{content.SessionManager, content.ViewManager, content.SearchIndex, content.AuthorizationManager}
	if !s.vim.IsVC() || slices.Contains(managers, nil) {
		return errors.New("this is no vCenter; for an ESXi host, name the vCenter that manages it")
	}
	s.rest = rest.NewClient(s.vim)
	s.rest.Transport, s.rest.CheckRedirect = s.vim.Transport, s.vim.CheckRedirect
	s.pbm = newPolicyClient(s.vim)
	_, err = s.vimLogin.ensure(ctx, noLogin)
	return cmp.Or(err, ctx.Err())
}

// Close logs out. It takes no context because it must work after an interrupt or a time-out.
func (s *Session) Close() {
	var closing sync.WaitGroup
	closing.Go(s.restLogin.close)
	closing.Go(s.vimLogin.close)
	closing.Wait()
	s.vim.Client.Client.CloseIdleConnections()
}

func (s *Session) loginSOAP(ctx context.Context) error {
	reply, err := methods.Login(ctx, s.vim, &types.Login{
		This: *s.vim.ServiceContent.SessionManager, UserName: s.account.User, Password: s.account.Password.Reveal(), Locale: "en_US",
	})
	switch {
	case fault.Is(err, &types.InvalidLogin{}):
		return &RejectedError{Server: s.server.Server, User: s.account.User}
	case fault.Is(err, &types.NoPermission{}):
		return &RejectedError{Server: s.server.Server, User: s.account.User, NoRole: true}
	case err != nil:
		return fmt.Errorf("log in: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.user, s.usedViews = reply.Returnval.UserName, nil
	return nil
}

func (s *Session) logoutSOAP(ctx context.Context) error {
	_, err := methods.Logout(ctx, s.vim, &types.Logout{This: *s.vim.ServiceContent.SessionManager})
	return err
}

func (s *Session) loginREST(ctx context.Context) error {
	s.rest.SessionID("")
	err := s.rest.Login(ctx, url.UserPassword(s.account.User, s.account.Password.Reveal()))
	if isUnauthorized(err) {
		return &RejectedError{Server: s.server.Server, User: s.account.User}
	}
	return err
}

func (s *Session) logoutREST(ctx context.Context) error { return s.rest.Logout(ctx) }

// Certificate returns the certificate that a vCenter presents, unverified. It sends no password.
func Certificate(ctx context.Context, server bootstrap.VCenter) (bootstrap.Certificate, error) {
	return Verify(ctx, bootstrap.VCenter{Server: server.Server, Port: server.Port, Address: server.Address, Insecure: true}, nil)
}

// Verify checks a vCenter's certificate as [Connect] does, and returns it. It sends no password.
func Verify(ctx context.Context, server bootstrap.VCenter, authorities []byte) (bootstrap.Certificate, error) {
	trust, err := newTrust(server, authorities)
	if err != nil {
		return bootstrap.Certificate{}, err
	}
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	vim, err := dial(ctx, server, "", trust)
	vim.Client.Client.CloseIdleConnections()
	if err != nil {
		return bootstrap.Certificate{}, wrapError(ctx, server, err)
	}
	return trust.lastCertificate(), nil
}

// dial makes the first call, which needs no login and verifies the certificate. The client comes also with an error.
func dial(ctx context.Context, server bootstrap.VCenter, proxy string, trust *trust) (vim *vim25.Client, err error) {
	address := &url.URL{Scheme: "https", Host: server.HostPort(), Path: vim25.Path}
	client := soap.NewClient(address, false)
	client.Namespace, client.Version, client.UserAgent = "urn:"+vim25.Namespace, vim25.Version, "kubeadm-vsphere"
	client.Transport = newTransport(server, address, proxy, trust)
	// A redirect would take the password to a server that nobody named.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	vim = &vim25.Client{Client: client, RoundTripper: emptyReplyCheck{client}}
	vim.ServiceContent, err = methods.GetServiceContent(ctx, vim)
	return vim, err
}

// emptyReplyCheck fails a reply that holds neither a result nor a fault, which govmomi would pass on as a nil result.
type emptyReplyCheck struct{ soap.RoundTripper }

func (s emptyReplyCheck) RoundTrip(ctx context.Context, request, reply soap.HasFault) error {
	err := s.RoundTripper.RoundTrip(ctx, request, reply)
	if err == nil && reflect.ValueOf(reply).Elem().FieldByName("Res").IsNil() {
		return diag.WithFix(errors.New("answered with neither a result nor a fault: the reply is empty"), unhealthyFix)
	}
	return err
}
