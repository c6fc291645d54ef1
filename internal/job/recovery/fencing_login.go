package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

var (
	errFencingOff      = errors.New("fencing is off")
	errFencingUnproved = diag.WithFix(errors.New("has not proved its fencing login yet"), "look again in a minute")
)

// fencingLogin is the login that may power VMs off. The service proves it, and its watcher uses it. The zero value is off.
type fencingLogin struct {
	on atomic.Bool

	// mu is held during a login and during a report, so that a rejection is neither repeated nor lost.
	mu     sync.Mutex
	logins logins
	// problem says why the login is not to be used now.
	problem error
	// accepted says that the last try of this login has worked, so that the next needs no turn.
	accepted bool
}

// proveFencing brings the fencing login up to date. No failure of it stops the watcher.
func (s *Service) proveFencing(ctx context.Context) {
	if s.FencingAccess == nil {
		return
	}
	f := &s.Watcher.fencing
	f.mu.Lock()
	defer f.mu.Unlock()
	shared, access, err := s.readFencing(ctx)
	switch {
	case ctx.Err() != nil: // the watcher is being stopped
	case errors.Is(err, errFencingOff):
		f.on.Store(false)
		f.problem = cmp.Or(f.logins.use(nil), err)
	case errors.Is(err, errNoFencingLogin):
		f.on.Store(true)
		f.problem = err
	case err != nil:
		f.problem = err
	default:
		f.on.Store(true)
		f.problem = s.tryFencing(ctx, shared, access)
	}
}

func (s *Service) readFencing(ctx context.Context) (watchers.Status, []vcenter.Access, error) {
	ctx, cancel := context.WithTimeout(ctx, apiLimit)
	defer cancel()
	// As in read, the status comes first.
	shared, unread := watchers.Read(ctx, s.Watcher.Client)
	access, err := s.FencingAccess(ctx)
	if err == nil && len(access) == 0 {
		err = errFencingOff
	}
	return shared, access, cmp.Or(err, unread)
}

func (s *Service) tryFencing(ctx context.Context, shared watchers.Status, access []vcenter.Access) error {
	f := &s.Watcher.fencing
	if f.logins.differs(access) {
		f.accepted = false
		if err := f.logins.use(access); err != nil {
			return err
		}
	}
	if err := s.checkFencingSettings(access); err != nil {
		return err
	}
	sessions, err := f.logins.prove(ctx, shared, time.Now(), func() error {
		if s.running == nil {
			return errFencingUnproved // a vCenter that is out of reach would hold up each step twice
		}
		if err := s.checkLockReadable(ctx); err != nil || f.accepted {
			return err
		}
		return s.takeTurn(ctx, shared, &f.logins)
	})
	if sessions == nil {
		f.accepted = f.accepted && err == nil
		return err
	}
	defer sessions.Close()
	f.accepted = true
	refusal, err := s.checkPowerOffRights(ctx, sessions)
	if err != nil {
		f.logins.fail(err, time.Now())
		return err
	}
	f.logins.failure = refusal
	return refusal
}

func (s *Service) checkFencingSettings(access []vcenter.Access) error {
	if longest := fencing.MaxGap / 2; s.Watcher.Interval > longest {
		return diag.WithFix(errors.New("looks at the nodes too seldom to measure a silence"), fmt.Sprint("set --interval to at most ", longest))
	}
	for _, own := range access {
		if slices.ContainsFunc(s.logins.access, func(a vcenter.Access) bool { return credentials.SameUser(a.Account.User, own.Account.User) }) {
			return diag.WithFix(fmt.Errorf("the fencing account %s is the one that it reads with", own.Account.User),
				"give fencing an account of its own, and run `kubeadm-vsphere up`")
		}
	}
	return nil
}

// checkLockReadable finds a watcher that has fencing from a file of its own, in a cluster that has not given it the rights.
func (s *Service) checkLockReadable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, apiLimit)
	defer cancel()
	_, err := clusterlock.Holders(ctx, s.Watcher.Client)
	if apierrors.IsForbidden(err) {
		return diag.WithFix(fmt.Errorf("may not read the cluster's lock: %w", err),
			"set fencing in the cluster's own cluster.yaml, and run `kubeadm-vsphere up`")
	}
	return err
}

// checkPowerOffRights asks about the VMs of the Ready nodes, which are sure to exist.
func (s *Service) checkPowerOffRights(ctx context.Context, sessions vcenter.Sessions) (refusal, err error) {
	const fix = "give it the role that `kubeadm-vsphere check --print-roles` prints"
	ctx, cancel := context.WithTimeout(ctx, loginLimit)
	defer cancel()
	cluster, err := s.Watcher.Client.Read(ctx, kube.Nodes)
	if err == nil {
		err = cluster.Unread(kube.Nodes)
	}
	if err != nil {
		return nil, err
	}
	nodes := map[string]string{}
	for name, providerID := range provedIDs(cluster) {
		uuid, _ := bootstrap.ParseProviderID(providerID)
		nodes[uuid] = name
	}
	if len(nodes) == 0 {
		return nil, errors.New("no node is Ready on whose VM to prove the privilege to power off")
	}
	switch rights, err := sessions.PowerOffRights(ctx, slices.Sorted(maps.Keys(nodes))...); {
	case err != nil:
		return nil, err
	case len(rights.Denied) > 0:
		return diag.WithFix(errors.New("the fencing account may not power off "+term.List(rights.Denied)), fix), nil
	case len(rights.Unseen) > 0:
		names := lists.Map(rights.Unseen, func(uuid string) string { return nodes[uuid] })
		return diag.WithFix(errors.New("the fencing account does not see the VM of "+term.List(names)), fix), nil
	}
	return nil, nil
}

// report returns nil while fencing is off. The caller holds mu.
func (f *fencingLogin) report() *watchers.Fencing {
	switch {
	case !f.on.Load():
		return nil
	case f.problem == nil:
		return &watchers.Fencing{}
	case vcenter.IsRejected(f.problem):
		const mend = "put the present password into fencingCredentialsFile, and run `kubeadm-vsphere up`; "
		return &watchers.Fencing{Problem: f.problem.Error(), Fix: mend + RetryFix}
	}
	return &watchers.Fencing{Problem: f.problem.Error(), Fix: diag.Fix(f.problem)}
}

type fencerWork func(context.Context, *vcenter.Fencer) error

// use logs in to one vCenter for as long as work takes, if the login is proved.
// A rejection of this login comes back as plain text, so that it does not end the watcher.
func (f *fencingLogin) use(ctx context.Context, server string, gate *change.Gate, work fencerWork) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.logins.access, func(a vcenter.Access) bool { return a.Server.Server == server })
	switch {
	case f.problem != nil:
		return errors.New(f.problem.Error())
	case i < 0:
		return errors.New("there is no fencing login for " + server)
	}
	access := f.logins.access[i]
	ctx, cancel := context.WithTimeout(ctx, fenceLimit)
	defer cancel()
	fencer, err := access.ConnectFencer(ctx, gate)
	if err == nil {
		defer fencer.Close()
		err = work(ctx, fencer)
	}
	// work also uses the login that reads.
	if rejection, ok := errors.AsType[*vcenter.RejectedError](err); ok && rejection.User == access.Account.User {
		f.logins.fail(err, time.Now())
		f.problem = err
		return errors.New(err.Error())
	}
	return err
}
