// Package change is the gate that every write and every command passes, so that
// a dry run can report them all and a test can make any of them fail.
package change

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
)

// Gate makes changes or, in a dry run, reports them. The zero value makes them.
type Gate struct {
	DryRun bool
	// Report receives a dry run's account of what would change.
	Report io.Writer
	// Before, if set, runs before each real change, and its error stops that change.
	// The cluster's lock proves itself there, and tests inject faults.
	Before func(step string) error

	pending atomic.Bool
}

// Pending reports whether a dry run has met anything that a real one would change.
func (g *Gate) Pending() bool { return g.pending.Load() }

// Announce adds to a dry run's account a step that it cannot rehearse, and that is no change of its own, such as a wait.
func (g *Gate) Announce(what string) {
	if g.DryRun && g.Report != nil {
		_, _ = fmt.Fprintln(g.Report, "would", what)
	}
}

// Expect adds to a dry run's account a change that a real run brings about without a write of its own for it.
func (g *Gate) Expect(what string) {
	if g.DryRun {
		g.report("%s", what)
	}
}

// Do makes any other change, such as a write to the API server. what reads as
// an order, "taint Node w-1", and must hold no secret.
func (g *Gate) Do(what string, change func() error) error {
	if g.DryRun {
		g.report("%s", what)
		return nil
	}
	if err := g.step(what, change); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func (g *Gate) step(name string, run func() error) error {
	if g.Before != nil {
		if err := g.Before(name); err != nil {
			return err
		}
	}
	return run()
}

func (g *Gate) report(format string, args ...any) {
	g.pending.Store(true)
	g.Announce(fmt.Sprintf(format, args...))
}

func describeWrite(path string, content []byte) string {
	var indented strings.Builder
	for line := range strings.Lines(string(content)) {
		indented.WriteString("\n    " + strings.TrimSuffix(line, "\n"))
	}
	return "write " + path + indented.String()
}
