package diag

import (
	"errors"
	"fmt"
	"testing"
)

func TestEachJoinedErrorKeepsItsFix(t *testing.T) {
	first, second := WithFix(errors.New("a is down"), "start a"), WithFix(errors.New("b is full"), "empty b")
	for want, err := range map[string]error{
		"a is down\n  fix: start a\nb is full\n  fix: empty b": errors.Join(first, second),
		"a is down (b is full)\n  fix: start a":                fmt.Errorf("%w (%w)", first, second),
	} {
		if got := Describe(err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnOuterFixFollowsTheInnerOne(t *testing.T) {
	err := WithFix(fmt.Errorf("b failed: %w", WithFix(errors.New("a is down"), "start a")), "run b again")
	const want = "b failed: a is down\n  fix: start a; run b again"
	for _, got := range []string{Describe(err), AsProblems(err).Error()} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
