package e2e

import "testing"

// steps runs the subtests of a scenario that share one cluster. A failed step hides only those that need it.
type steps struct{ t *testing.T }

// stepOutcome is what a later step can depend on.
type stepOutcome struct {
	name string
	// reachedEnd says that the step made all of its changes. After t.Error it has, and after t.Fatal it has not.
	reachedEnd bool
}

// run runs a step, or fails it at once if a step that it needs did not reach its end.
func (s steps) run(name string, test func(*testing.T), needs ...stepOutcome) stepOutcome {
	outcome := stepOutcome{name: name}
	s.t.Run(name, func(t *testing.T) {
		for _, needed := range needs {
			if !needed.reachedEnd {
				t.Fatalf("not run, since it needs the step %q", needed.name)
			}
		}
		test(t)
		outcome.reachedEnd = true
	})
	return outcome
}
