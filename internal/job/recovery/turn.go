package recovery

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
)

// turnLimit is how long another watcher's turn is respected, in case it has died.
const turnLimit = loginLimit + apiLimit

var errNotItsTurn = errors.New("waits for the result of another watcher's login")

// turn keeps watchers from trying one wrong password at the same moment, which would bring the account near its lockout.
type turn struct {
	// held says that the status may name this watcher.
	held bool
	// other is the watcher that was last seen to have the turn, and since is when that began, by this machine's clock.
	other string
	since time.Time
}

// isFree reports whether machine may take the turn from holder, which is empty if nobody has it.
func (t *turn) isFree(machine, holder string, now time.Time) bool {
	if holder != t.other {
		t.other, t.since = holder, now
	}
	return holder == "" || holder == machine || now.Sub(t.since) > turnLimit
}

// takeTurn lets one watcher at a time try a login that it has not proved. Its next report ends the turn.
// A status that cannot be written keeps no watcher from its work.
func (s *Service) takeTurn(ctx context.Context, shared watchers.Status, trying *logins) error {
	if s.Watcher.Gate.DryRun {
		return nil
	}
	if !s.turn.isFree(s.Machine, shared.LoggingIn, time.Now()) {
		return errNotItsTurn
	}
	ctx, cancel := context.WithTimeout(ctx, apiLimit)
	defer cancel()
	free := true
	err := watchers.Update(ctx, s.Watcher.Client, s.Watcher.Gate, func(status *watchers.Status) {
		rejected := slices.ContainsFunc(trying.digests, func(digest string) bool { return slices.Contains(status.Rejected, digest) })
		free = !rejected && s.turn.isFree(s.Machine, status.LoggingIn, time.Now())
		if free {
			status.LoggingIn, s.turn.held = s.Machine, true
		}
	})
	if !free || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return errNotItsTurn
	}
	return nil
}
