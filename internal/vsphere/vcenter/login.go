package vcenter

import (
	"context"
	"errors"
	"sync"
	"time"
)

// cancelGrace is how long a login or a logout may continue after the work was cancelled.
const cancelGrace = 3 * time.Second

// noLogin is the value of login.count before the first login.
const noLogin = 0

// login keeps the session of one API.
type login struct {
	logIn, logOut func(context.Context) error
	expired       func(error) bool

	mu sync.Mutex
	// count is the number of successful logins.
	count int
	// fatal is returned in place of any further attempt: vCenter locks an account after a few wrong passwords.
	fatal error
}

// do runs work while logged in. If the session has expired, it logs in again and repeats the work once.
func (l *login) do(ctx context.Context, work func() error) error {
	current, err := l.ensure(ctx, noLogin)
	if err != nil {
		return err
	}
	if err = work(); err == nil || !l.expired(err) {
		return err
	}
	if _, err := l.ensure(ctx, current); err != nil {
		return err
	}
	return work()
}

// ensure logs in, unless there is a later login than the one numbered stale. It returns the current login's number.
func (l *login) ensure(ctx context.Context, stale int) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fatal != nil || l.count > stale {
		return l.count, l.fatal
	}
	if err := ctx.Err(); err != nil {
		return l.count, err
	}

	// A login that is abandoned in flight would leave a session that nobody can end.
	loginCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cancelGrace, cancel) })()

	err := l.logIn(loginCtx)
	if IsRejected(err) {
		l.fatal = err
	} else if err == nil {
		l.count++
	}
	return l.count, err
}

func (l *login) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count > noLogin && l.fatal == nil {
		ctx, cancel := context.WithTimeout(context.Background(), cancelGrace)
		defer cancel()
		_ = l.logOut(ctx) // vCenter ends the session by itself when it has been idle
	}
	l.fatal = errors.New("the session is closed")
}
