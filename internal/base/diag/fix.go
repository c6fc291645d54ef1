package diag

import (
	"errors"
	"strings"
)

// fixable is an error that knows what to do about it. Its own text says only what is wrong.
type fixable interface {
	error
	Fix() string
}

type withFix struct {
	error
	fix string
}

func (e withFix) Fix() string   { return e.fix }
func (e withFix) Unwrap() error { return e.error }

// WithFix attaches to an error what to do about it, which [Fix] returns. It follows a fix that err has already.
func WithFix(err error, fix string) error {
	if err == nil {
		return nil
	}
	if inner := Fix(err); inner != "" {
		fix = inner + "; " + fix
	}
	return withFix{err, fix}
}

// Fix returns what to do about an error: the result of the first method Fix in its tree, or nothing.
func Fix(err error) string {
	if found, ok := errors.AsType[fixable](err); ok {
		return found.Fix()
	}
	return ""
}

// Describe words an error with its fix, for a person. Each error of an [errors.Join] keeps its own.
func Describe(err error) string {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return Problem{Message: err.Error(), Fix: Fix(err)}.String()
	}
	var texts []string
	for _, part := range joined.Unwrap() {
		texts = append(texts, Describe(part))
	}
	return strings.Join(texts, "\n")
}
