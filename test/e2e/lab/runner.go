package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
)

// ErrInterrupted is why the context of a Session ends. The lab then starts no further command.
var ErrInterrupted = errors.New("interrupted")

// runner is the T of a program that is not a test.
type runner struct {
	ctx      context.Context
	err      error
	cleanups []func()
}

// attempt runs do and then its clean-ups, and returns what any of them gave to Fatal.
func attempt(ctx context.Context, do func(T)) error {
	r := &runner{ctx: ctx}
	r.call(func() { do(r) })
	for _, cleanup := range slices.Backward(r.cleanups) {
		r.call(cleanup)
	}
	return r.err
}

// call gives a function a goroutine of its own, which Fatal ends.
func (*runner) call(do func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	<-done
}

func (*runner) Helper()                         {}
func (*runner) Name() string                    { return "session" }
func (*runner) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, "lab: "+format+"\n", args...) }
func (r *runner) Context() context.Context      { return r.ctx }
func (r *runner) Cleanup(cleanup func())        { r.cleanups = append(r.cleanups, cleanup) }
func (r *runner) Failed() bool                  { return r.err != nil }

func (r *runner) Fatalf(format string, args ...any) { r.Fatal(fmt.Sprintf(format, args...)) }

func (r *runner) Fatal(args ...any) {
	r.err = errors.Join(r.err, errors.New(fmt.Sprint(args...)))
	runtime.Goexit()
}

// stopIfInterrupted passes over a test's context, which also ends, but before clean-ups that still use the lab.
func stopIfInterrupted(t T) {
	if errors.Is(context.Cause(t.Context()), ErrInterrupted) {
		t.Fatal(ErrInterrupted)
	}
}
