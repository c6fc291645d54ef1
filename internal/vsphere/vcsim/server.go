package vcsim

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/simulator/vpx"
	vapi "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// Server is a running simulated vCenter. Its methods are safe for concurrent use.
type Server struct {
	listener net.Listener
	http     *http.Server
	backend  http.Handler
	traffic  traffic
	// admin attaches tags, which the simulator takes only through its API.
	admin Account
	// services holds the paths of Config.Services.
	services []string
	policies []string
	library  []LibraryItem
	// closed ends the clones that are held.
	closed     <-chan struct{}
	markClosed func()

	// mu is held for reading during each call, so that a change is seen whole or not at all.
	mu          sync.RWMutex
	inventory   *inventory
	accounts    []Account
	tagIDs      map[bootstrap.Tag]string
	certificate tls.Certificate
	authority   []byte
	guests      Guests
	// released is closed when clones may finish. It is nil while none are held.
	released chan struct{}
}

// Start builds the vCenter and serves it until Close.
func Start(config Config) (*Server, error) {
	lifetime, end := context.WithCancel(context.Background())
	s := &Server{
		closed:     lifetime.Done(),
		markClosed: end,
		guests:     config.Guests,
		listener:   config.Listener,
		accounts:   slices.Clone(config.Accounts),
		admin:      Account{User: "simulator", Password: rand.Text()},
		policies:   append([]string{DefaultPolicy}, config.StoragePolicies...),
		tagIDs:     map[bootstrap.Tag]string{},
	}
	if len(s.accounts) == 0 {
		s.accounts = []Account{{User: User, Password: Password}}
	}
	s.initSimulator(cmp.Or(config.Version, "8.0.3"), config.Services)
	if err := errors.Join(s.populate(config), s.serve(config)); err != nil {
		s.Close()
		return nil, fmt.Errorf("start the simulated vCenter: %w", err)
	}
	return s, nil
}

// Test is the part of testing.TB that Run needs.
type Test interface {
	Helper()
	Cleanup(func())
	Fatal(args ...any)
}

// Run starts a vCenter that lasts as long as a test.
func Run(t Test, config Config) *Server {
	t.Helper()
	s, err := Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// initSimulator sets up an empty simulator, without the plain-text listener that its own server would open.
func (s *Server) initSimulator(version string, services []Service) {
	content := vpx.ServiceContent
	content.About.Version, content.About.ApiVersion = version, version+".0"
	service := simulator.New(simulator.NewServiceInstance(simulator.NewContext(), content, vpx.RootFolder))
	service.Listen = &url.URL{Scheme: "https", Host: "localhost", User: url.User(s.admin.User)}

	registry := service.Context.Map
	service.RegisterSDK(registry)
	service.RegisterSDK(s.policyService())
	for _, newService := range services {
		endpoint := newService(s)
		endpoint.Handler = s.recordOnly
		service.RegisterSDK(endpoint)
		s.services = append(s.services, endpoint.Path)
	}
	service.ServeMux.HandleFunc("/sdk/vimServiceVersions.xml", service.ServiceVersions)
	service.ServeMux.HandleFunc("/sdk/vsanServiceVersions.xml", service.ServiceVersionsVsan)
	patterns, tagging := vapi.New(service.Listen, registry)
	for _, pattern := range patterns {
		service.Handle(pattern, tagging)
	}
	s.serveLibrary(service.ServeMux)
	registry.SessionManager().ValidLogin = s.validLogin
	registry.Put(&corrections{s})
	registry.Put(&operations{s})
	registry.Handler = s.mimicVCenter

	s.backend = service.ServeMux
	s.inventory = newInventory(registry, content.RootFolder, version)
}

func (s *Server) populate(config Config) error {
	var errs []error
	s.inventory.datastores = config.Datastores
	for _, cluster := range config.Clusters {
		errs = append(errs, s.inventory.addCluster(cluster))
	}
	for _, host := range config.Hosts {
		errs = append(errs, s.inventory.addHost(host))
	}
	for _, network := range config.Networks {
		_, err := s.inventory.network(network)
		errs = append(errs, err)
	}
	for _, folder := range config.Folders {
		_, err := s.inventory.vmFolder(folder)
		errs = append(errs, err)
	}
	for _, vm := range config.VMs {
		errs = append(errs, s.AddVM(vm))
	}
	for _, item := range config.Library {
		errs = append(errs, s.addLibraryItem(item))
	}
	for object, tags := range config.Tags {
		for category, tag := range tags {
			errs = append(errs, s.Tag(object, category, tag))
		}
	}
	return errors.Join(errs...)
}

func (s *Server) serve(config Config) (err error) {
	if s.certificate, s.authority, err = newCertificate(config.Names, config.NotAfter); err != nil {
		return err
	}
	if s.listener == nil {
		if s.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return err
		}
	}
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // clients that distrust the certificate are expected
	}
	listener := tls.NewListener(s.listener, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		s.mu.RLock()
		defer s.mu.RUnlock()
		return new(s.certificate), nil
	}})
	go func() { _ = s.http.Serve(listener) }()
	return nil
}

// Close stops the server and removes its disk files.
func (s *Server) Close() {
	s.markClosed()
	if s.http != nil {
		_ = s.http.Close()
	}
	if s.listener != nil {
		_ = s.listener.Close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = os.RemoveAll(s.inventory.diskDir)
}

func (s *Server) validLogin(login *types.Login) bool {
	valid := func(a Account) bool { return a.User == login.UserName && a.Password == login.Password }
	return valid(s.admin) || slices.ContainsFunc(s.accounts, valid)
}

// Address is the host and port on which the server listens.
func (s *Server) Address() string { return s.listener.Addr().String() }

// Port is the port on which the server listens.
func (s *Server) Port() int {
	_, port, _ := net.SplitHostPort(s.Address())
	number, _ := strconv.Atoi(port)
	return number
}

// Thumbprint is the certificate's SHA-256 digest, as cluster.yaml takes it.
func (s *Server) Thumbprint() string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return soap.ThumbprintSHA256(s.certificate.Leaf)
}

// CA is the authority that signed the certificate, in PEM.
func (s *Server) CA() []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.authority
}

// ReplaceCertificate serves new connections with a certificate of a new authority, for the names of loopback.
func (s *Server) ReplaceCertificate(notAfter time.Time) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.certificate, s.authority, err = newCertificate(nil, notAfter)
	return err
}

// VCenter is the server's entry for cluster.yaml, with its certificate pinned.
func (s *Server) VCenter(folders ...string) bootstrap.VCenter {
	host, _, _ := net.SplitHostPort(s.Address())
	return bootstrap.VCenter{Server: host, Port: s.Port(), Thumbprint: s.Thumbprint(), Folders: folders}
}

// Account is the first account, with its present password.
func (s *Server) Account() bootstrap.Account {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return bootstrap.Account{User: s.accounts[0].User, Password: bootstrap.Secret(s.accounts[0].Password)}
}

// SetPassword changes an account's password, or adds the account. Open sessions go on.
func (s *Server) SetPassword(user, password string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.accounts, func(a Account) bool { return a.User == user }); i >= 0 {
		s.accounts[i].Password = password
		return
	}
	s.accounts = append(s.accounts, Account{User: user, Password: password})
}
