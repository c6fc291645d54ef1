// Package wait is how every command waits for a condition.
package wait

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// DefaultLimit bounds a wait for which the caller has set no deadline.
const DefaultLimit = 5 * time.Minute

// WithDefaultTimeout gives a context that limit, unless it has a deadline already, as from --timeout.
func WithDefaultTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if _, limited := ctx.Deadline(); limited {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, TimeoutError(limit.String()+" have passed"))
}

// TimeoutError says which limit has passed. It counts as [context.DeadlineExceeded], without that error's words.
type TimeoutError string

func (e TimeoutError) Error() string { return string(e) }

func (TimeoutError) Unwrap() error { return context.DeadlineExceeded }

// UnmetError says that the context ended before the condition held. It wraps both of its fields.
type UnmetError struct {
	// Last is the last reason that the condition gave, and Cause why the context ended.
	Last, Cause error
}

func (e *UnmetError) Error() string { return fmt.Sprintf("%v (%v)", e.Last, e.Cause) }

func (e *UnmetError) Unwrap() []error { return []error{e.Last, e.Cause} }

type permanentError struct{ error }

// Permanent marks a reason that no wait mends. [Until] returns it at once.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// Until calls condition at once and then at each interval, until it returns nil or a [Permanent] error.
// Any other error is the reason to go on waiting. When ctx ends, the error is an [*UnmetError].
func Until(ctx context.Context, interval time.Duration, condition func(context.Context) error) error {
	var last error
	for {
		err := condition(ctx)
		if permanent, ok := errors.AsType[permanentError](err); ok || err == nil {
			return permanent.error
		}
		if last == nil || !ending(ctx) {
			last = err
		}
		select {
		case <-ctx.Done():
			return &UnmetError{Last: last, Cause: context.Cause(ctx)}
		case <-time.After(interval):
		}
	}
}

// ending reports whether an error is likely the deadline's own. client-go's rate limiter gives up just ahead of it.
func ending(ctx context.Context) bool {
	deadline, limited := ctx.Deadline()
	return ctx.Err() != nil || limited && time.Until(deadline) < 100*time.Millisecond
}

// For is [Until] twice a second, for [DefaultLimit] unless ctx has a deadline.
func For(ctx context.Context, condition func(context.Context) error) error {
	ctx, cancel := WithDefaultTimeout(ctx, DefaultLimit)
	defer cancel()
	return Until(ctx, 500*time.Millisecond, condition)
}
