package recovery

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"time"

	k8swait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

const (
	loginLimit = 30 * time.Second
	// loginRetry follows a failure that was no rejection.
	loginRetry = 15 * time.Second
)

// logins decides when a watcher logs in to the vCenters, and keeps it from trying a login that one has rejected.
type logins struct {
	// interval is the time between two proofs. Only a new login is one, since a session outlasts its password.
	interval time.Duration

	access []vcenter.Access
	// digests has one entry for each of access.
	digests []string
	// due is when to log in next, and failure why the last login is of no use.
	due     time.Time
	failure error
	// rejected and replaced hold the digests that the shared status is yet to gain and to lose.
	rejected, replaced []string
}

// digest stands for a login in the shared status. It is slow and short, so that it is of little use for guessing the password.
func digest(access vcenter.Access) (string, error) {
	const iterations, keyBytes, keptBytes = 200_000, 32, 4
	salt := "kubeadm-vsphere recover " + access.Server.HostPort() + " " + access.Account.User
	key, err := pbkdf2.Key(sha256.New, access.Account.Password.Reveal(), []byte(salt), iterations, keyBytes)
	if err != nil {
		return "", err
	}
	return hex.EncodeToString(key[:keptBytes]), nil
}

func (l *logins) differs(access []vcenter.Access) bool { return !reflect.DeepEqual(access, l.access) }

// use takes new settings, for which a login is due at once.
func (l *logins) use(access []vcenter.Access) (err error) {
	digests := make([]string, len(access))
	for i := range access {
		if digests[i], err = digest(access[i]); err != nil {
			return err
		}
	}
	l.replaced = without(lists.Union(l.replaced, l.digests...), digests)
	l.access, l.digests, l.due, l.failure = access, digests, time.Time{}, nil
	return nil
}

// proved reports whether the last login has worked, and no other is due.
func (l *logins) proved(now time.Time) bool { return l.failure == nil && now.Before(l.due) }

// prove logs in if that is due, and then returns the sessions, which the caller closes. The error says why the login is of no use.
// mayTry is asked right before a login.
func (l *logins) prove(ctx context.Context, shared watchers.Status, now time.Time, mayTry func() error) (vcenter.Sessions, error) {
	for i, digest := range l.digests {
		if !slices.Contains(shared.Rejected, digest) && !slices.Contains(l.rejected, digest) {
			continue
		}
		if !vcenter.IsRejected(l.failure) {
			l.failure = &vcenter.RejectedError{Server: l.access[i].Server.Server, User: l.access[i].Account.User}
		}
		l.due = time.Time{}
		return nil, l.failure
	}
	if now.Before(l.due) {
		return nil, l.failure
	}
	if err := mayTry(); err != nil {
		return nil, err
	}

	sessions, err := l.connect(ctx)
	if err != nil {
		l.fail(err, now)
		return nil, err
	}
	// Watchers that have started together must not try a wrong password together.
	l.due, l.failure = now.Add(k8swait.Jitter(l.interval, 0.1)), nil
	return sessions, nil
}

// connect takes one vCenter after the other, so that a failure has one cause.
func (l *logins) connect(ctx context.Context) (sessions vcenter.Sessions, _ error) {
	ctx, cancel := context.WithTimeout(ctx, loginLimit)
	defer cancel()
	for _, access := range l.access {
		session, err := access.Connect(ctx)
		if err != nil {
			sessions.Close()
			return nil, err
		}
		sessions = append(sessions, session)
	}
	return sessions, nil
}

// fail notes why a login, or the work with it, has failed.
func (l *logins) fail(err error, now time.Time) {
	l.due, l.failure = now.Add(loginRetry), err
	rejection, ok := errors.AsType[*vcenter.RejectedError](err)
	if !ok {
		return
	}
	for i, access := range l.access {
		if access.Server.Server == rejection.Server {
			l.rejected = lists.Union(l.rejected, l.digests[i])
		}
	}
}

// unshared reports whether share has something to write.
func (l *logins) unshared() bool { return len(l.rejected)+len(l.replaced) > 0 }

// share puts the rejections into the status. A login that was replaced is forgotten, so that it is tried if it comes back.
func (l *logins) share(status *watchers.Status) {
	status.Rejected = without(lists.Union(status.Rejected, l.rejected...), l.replaced)
}

// shared follows a write of the status, which from then on is the only memory. So deleting it lifts a rejection.
func (l *logins) shared() { l.rejected, l.replaced = nil, nil }

func without(list, unwanted []string) []string {
	return lists.Filter(list, func(item string) bool { return !slices.Contains(unwanted, item) })
}
