package lab

import "context"

// T is the part of testing.TB that the lab uses, so that a program which is not a test can run one too.
// Fatal and Fatalf must not return.
type T interface {
	Helper()
	Name() string
	Context() context.Context
	Cleanup(func())
	Logf(format string, args ...any)
	Fatal(args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
}
