package vcenter

import (
	"context"
	"errors"
	"sync"
	"time"
)

// grace is how long a login or a logout may go on after the work was cancelled.
const grace = 3 * time.Second

// never is the count of logins before the first.
const never = 0

// login keeps the session of one API.
type login struct {
	in, out func(context.Context) error
	expired func(error) bool

	mu    sync.Mutex
	count int
	// final ends all attempts: vCenter locks an account after a few wrong passwords.
	final error
}

// do runs work within the session, and once more within a new one if that has expired.
func (l *login) do(ctx context.Context, work func() error) error {
	current, err := l.ensure(ctx, never)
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

// ensure logs in unless that was done since the stale login, and returns the number of the present one.
func (l *login) ensure(ctx context.Context, stale int) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.final != nil || l.count > stale {
		return l.count, l.final
	}
	if err := ctx.Err(); err != nil {
		return l.count, err
	}

	// A login that is abandoned in flight would leave a session that nobody can end.
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()

	err := l.in(lingering)
	if _, rejected := errors.AsType[*RejectedError](err); rejected {
		l.final = err
	} else if err == nil {
		l.count++
	}
	return l.count, err
}

func (l *login) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count > never && l.final == nil {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = l.out(ctx) // vCenter ends the session by itself when it has been idle
	}
	l.final = errors.New("the session is closed")
}
