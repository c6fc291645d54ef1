package lab

import (
	"time"
)

// Patience is how long Eventually waits. It is sized for a badly loaded machine, and says nothing about speed.
const Patience = 6 * time.Minute

// Eventually calls check until it returns nil. Its last error says what was seen instead of what is wanted.
func Eventually(t T, wanted string, check func() error) {
	t.Helper()
	Within(t, Patience, wanted, check)
}

// Within is Eventually for a scenario that promises a time.
func Within(t T, limit time.Duration, wanted string, check func() error) {
	t.Helper()
	if err := poll(limit, check); err != nil {
		t.Fatalf("waited %s for this: %s; but %v", limit, wanted, err)
	}
}

// Consistently fails if check returns an error at any time during a period.
func Consistently(t T, period time.Duration, wanted string, check func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(time.Second) {
		over := time.Since(start) > period
		if err := check(); err != nil {
			t.Fatalf("wanted this for %s: %s; but after %s, %v", period, wanted, time.Since(start).Round(time.Second), err)
		}
		if over {
			return
		}
	}
}

func poll(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
