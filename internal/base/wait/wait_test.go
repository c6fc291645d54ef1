package wait

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

var errNotYet = errors.New("not yet")

func TestUntilKeepsTheLastReasonThatWasNotTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := For(t.Context(), func(ctx context.Context) error {
			if time.Since(start) < time.Minute {
				return errNotYet
			}
			<-ctx.Done()
			return ctx.Err()
		})
		if !errors.Is(err, errNotYet) || !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 5*time.Minute {
			t.Errorf("after %s: %v", time.Since(start), err)
		}
	})
}

func TestUntilEndsOnSuccessOrAPermanentError(t *testing.T) {
	broken := errors.New("broken")
	for _, want := range []error{nil, broken} {
		tries := 0
		err := Until(t.Context(), time.Millisecond, func(context.Context) error {
			tries++
			if tries < 3 {
				return errNotYet
			}
			return Permanent(want)
		})
		if !errors.Is(err, want) || tries != 3 {
			t.Errorf("got %v after %d tries, want %v after 3", err, tries, want)
		}
	}
}

func TestTheCallersDeadlineOutranksTheDefault(t *testing.T) {
	own, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	limited, cancel := WithDefaultTimeout(own, time.Second)
	defer cancel()
	if deadline, _ := limited.Deadline(); time.Until(deadline) < time.Minute {
		t.Errorf("the deadline is in %s", time.Until(deadline))
	}
}
