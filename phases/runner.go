package phases

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

// Phase is one step of a workflow. R is the state that the steps share.
type Phase[R any] struct {
	Name    string
	Summary string
	// Required marks a phase that only reads and that later ones depend on. It
	// cannot be skipped, and it also runs before a later phase that is run alone.
	Required bool
	Run      func(context.Context, R) error
	// When, if set, is asked at the phase's turn whether it has anything to do.
	When func(R) bool

	// omitted names the phases that Skip or Only took out of its workflow.
	omitted []string
}

// Workflow is a list of phases in the order in which they run.
type Workflow[R any] []Phase[R]

// Names lists the phases.
func (w Workflow[R]) Names() []string {
	names := make([]string, len(w))
	for i, phase := range w {
		names[i] = phase.Name
	}
	return names
}

// Skip returns the workflow without the named phases.
func (w Workflow[R]) Skip(names ...string) (Workflow[R], error) {
	for _, name := range names {
		i, err := w.index(name)
		if err != nil {
			return nil, err
		}
		if w[i].Required {
			return nil, diag.Inputf("phase %s cannot be skipped: it changes nothing, and later phases need what it finds", name)
		}
	}
	return w.without(names), nil
}

// Only returns the named phase, after the required ones that precede it.
func (w Workflow[R]) Only(name string) (Workflow[R], error) {
	i, err := w.index(name)
	if err != nil {
		return nil, err
	}
	var others []string
	for j, phase := range w {
		if j > i || j < i && !phase.Required {
			others = append(others, phase.Name)
		}
	}
	return w.without(others), nil
}

func (w Workflow[R]) without(names []string) Workflow[R] {
	kept := slices.DeleteFunc(slices.Clone(w), func(p Phase[R]) bool { return slices.Contains(names, p.Name) })
	for i := range kept {
		kept[i].omitted = slices.Concat(kept[i].omitted, names)
	}
	return kept
}

func (w Workflow[R]) index(name string) (int, error) {
	i := slices.Index(w.Names(), name)
	if i < 0 {
		return 0, diag.Problems{{Message: fmt.Sprintf("there is no phase %q", name), Fix: input.Suggest(name, w.Names())}}
	}
	return i, nil
}

// Run runs the phases in order and stops at the first error. It writes a line before and after
// each phase to progress, which may be nil, and sends the same to the Events of the run's [Options].
func (w Workflow[R]) Run(ctx context.Context, run R, progress io.Writer) error {
	lines := term.NewProgress(progress)
	emit := func(Event) {}
	// R is any type, so that callers can have workflows of their own. This package's runs all embed Options.
	if options, ok := any(run).(interface{ emit(Event) }); ok {
		emit = options.emit
	}
	for _, phase := range w {
		if ctx.Err() != nil {
			return fmt.Errorf("before phase %s: %w", phase.Name, context.Cause(ctx))
		}
		if phase.When != nil && !phase.When(run) {
			lines.Printf("[%s] not needed", phase.Name)
			emit(Event{Type: PhaseSkipped, Phase: phase.Name})
			continue
		}
		lines.Printf("[%s] %s", phase.Name, phase.Summary)
		emit(Event{Type: PhaseStarted, Phase: phase.Name, Message: phase.Summary})
		start := time.Now()
		done := lines.Working("[" + phase.Name + "] working")
		err := phase.Run(context.WithValue(ctx, omittedKey{}, phase.omitted), run)
		done()
		if err != nil {
			lines.Printf("[%s] stopped after %.1fs", phase.Name, time.Since(start).Seconds())
			emit(Event{Type: PhaseFailed, Phase: phase.Name, Message: err.Error()})
			return err
		}
		lines.Printf("[%s] done in %.1fs", phase.Name, time.Since(start).Seconds())
		emit(Event{Type: PhaseFinished, Phase: phase.Name})
	}
	return nil
}

type omittedKey struct{}

// isOmitted tells a phase whether Skip or Only has taken another out of its workflow.
func isOmitted(ctx context.Context, name string) bool {
	omitted, _ := ctx.Value(omittedKey{}).([]string)
	return slices.Contains(omitted, name)
}

// guarded makes each phase's Run heed its When too, for callers that loop over the phases themselves.
func (w Workflow[R]) guarded() Workflow[R] {
	for i, phase := range w {
		if phase.When == nil {
			continue
		}
		w[i].Run = func(ctx context.Context, run R) error {
			if !phase.When(run) {
				return nil
			}
			return phase.Run(ctx, run)
		}
	}
	return w
}
