package recovery

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

const (
	// maxStep is the longest that a new login, or another watcher's rejection, goes unseen.
	maxStep  = 5 * time.Second
	apiLimit = 10 * time.Second
)

// Service runs a [Watcher] for as long as its login is proved, so that one without a login leaves the Lease to another.
type Service struct {
	// Watcher needs no Finder.
	Watcher *Watcher
	// Machine is the name under which it reports.
	Machine string
	// Access says how to log in. It is asked again and again.
	Access AccessSource
	// FencingAccess says how to log in for a power-off. Nil, or an empty answer, means that fencing is off.
	FencingAccess AccessSource
	// FromCluster says that the answer of Access can change. The service then outlasts a failed start and a rejected login.
	FromCluster   bool
	LoginInterval time.Duration

	logins logins
	turn   turn
	// running is nil while the watcher does not run, and started says that it once has.
	running *runningWatcher
	started bool
	// reported is the last report that was written, and the others are the last problems that were shown.
	reported                watchers.Report
	printed, printedFencing string
}

// runningWatcher is one call of [Watcher.Run].
type runningWatcher struct {
	cancel context.CancelFunc
	// err is set before done is closed.
	done chan struct{}
	err  error
}

// Run returns when the context ends, or with an error that only a new start can mend.
func (s *Service) Run(ctx context.Context) error {
	s.logins = logins{interval: s.LoginInterval}
	s.Watcher.fencing.logins = logins{interval: s.LoginInterval}
	for {
		problem := s.step(ctx)
		s.proveFencing(ctx)
		switch {
		case ctx.Err() != nil:
			s.stop()
			s.report(ctx, cmp.Or(s.rejection(), errStopped))
			return nil
		case problem != nil && s.isFatal(problem):
			s.report(ctx, problem)
			return problem
		}
		s.report(ctx, cmp.Or(problem, s.Watcher.Metrics.trouble()))

		var ended chan struct{}
		if s.running != nil {
			ended = s.running.done
		}
		select {
		case <-ctx.Done():
		case <-ended:
		case <-time.After(min(s.Watcher.Interval, maxStep)):
		}
	}
}

var errStopped = errors.New("was stopped")

// rejection returns the last failure if it was one, which says more than that the watcher was stopped.
func (s *Service) rejection() error {
	if vcenter.IsRejected(s.logins.failure) {
		return s.logins.failure
	}
	return nil
}

func (s *Service) isFatal(problem error) bool {
	switch {
	case apierrors.IsUnauthorized(problem): // its unit starts it again, with a new token
		return true
	case errors.Is(problem, errNotItsTurn), s.FromCluster && !s.Watcher.Gate.DryRun:
		return false
	}
	return !s.started || vcenter.IsRejected(problem)
}

// step starts or stops the watcher. The error says why it does not run.
func (s *Service) step(ctx context.Context) error {
	if s.running != nil && s.running.hasEnded() {
		s.stop()
	}
	err := s.keepRunning(ctx)
	if err != nil {
		s.stop()
	}
	return err
}

func (s *Service) keepRunning(ctx context.Context) error {
	shared, access, err := s.read(ctx)
	switch {
	case err == nil:
	case s.running != nil && s.logins.proved(time.Now()) && !apierrors.IsUnauthorized(err):
		return nil // the API server may be away for just the failure that is to be recovered
	default:
		return err
	}
	if s.logins.differs(access) {
		s.stop() // first, so that a last rejection counts against the earlier login
		if err := s.logins.use(access); err != nil {
			return err
		}
	}
	sessions, err := s.logins.prove(ctx, shared, time.Now(), func() error {
		if s.running != nil {
			return nil
		}
		return s.takeTurn(ctx, shared, &s.logins)
	})
	if sessions == nil {
		return err
	}
	s.Watcher.Metrics.loggedIn()
	if s.running != nil {
		sessions.Close()
		return nil
	}
	s.start(ctx, sessions)
	return nil
}

// read takes the status first. A rejection that is gone from it belongs to a login that Access no longer gives.
func (s *Service) read(ctx context.Context) (watchers.Status, []vcenter.Access, error) {
	ctx, cancel := context.WithTimeout(ctx, apiLimit)
	defer cancel()
	shared, err := watchers.Read(ctx, s.Watcher.Client)
	// The rights of an earlier release do not cover the status. A rejection ends such a watcher for good.
	lacksRights := apierrors.IsForbidden(err) && !s.FromCluster
	if err != nil && !lacksRights {
		return shared, nil, err
	}
	if s.running == nil {
		if err := s.Watcher.preflight(ctx); err != nil {
			return shared, nil, err
		}
	}
	access, err := s.Access(ctx)
	return shared, access, err
}

func (s *Service) start(ctx context.Context, sessions vcenter.Sessions) {
	ctx, cancel := context.WithCancel(ctx)
	running := &runningWatcher{cancel: cancel, done: make(chan struct{})}
	s.running, s.started, s.Watcher.Finder = running, true, sessions
	go func() {
		defer close(running.done)
		defer sessions.Close()
		running.err = s.Watcher.Run(ctx)
	}()
}

// stop returns once the watcher has made its last write and given up the Lease.
func (s *Service) stop() {
	if s.running == nil {
		return
	}
	s.running.cancel()
	<-s.running.done
	s.logins.due = time.Time{}
	if s.running.err != nil {
		s.logins.fail(s.running.err, time.Now())
	}
	s.running = nil
}

func (r *runningWatcher) hasEnded() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}
