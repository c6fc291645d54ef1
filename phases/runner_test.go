package phases

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

var errPhase = errors.New("it broke")

// recording is a workflow whose phases write down their names. The one named breaks.
func recording(breaks string) (workflow Workflow[*strings.Builder]) {
	for _, name := range []string{"look", "write", "judge", "run"} {
		workflow = append(workflow, Phase[*strings.Builder]{
			Name: name, Summary: "Do " + name, Required: name == "look" || name == "judge",
			Run: func(_ context.Context, ran *strings.Builder) error {
				ran.WriteString(name + " ")
				if name == breaks {
					return errPhase
				}
				return nil
			},
		})
	}
	return workflow
}

func TestPhasesCanBeSkippedOrRunAlone(t *testing.T) {
	expect := func(want string) func(Workflow[*strings.Builder], error) {
		return func(workflow Workflow[*strings.Builder], err error) {
			var ran strings.Builder
			if err = errors.Join(err, workflow.Run(t.Context(), &ran, nil)); err != nil || ran.String() != want {
				t.Errorf("ran %q, %v; want %q", ran.String(), err, want)
			}
		}
	}
	expect("look judge run ")(recording("").Skip("write"))
	expect("look write ")(recording("").Only("write"))
	expect("look judge run ")(recording("").Only("run"))

	for name, says := range map[string]string{"look": "cannot be skipped", "wirte": "did you mean write?"} {
		if _, err := recording("").Skip(name); !diag.IsInput(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("skipping %s: got %v", name, err)
		}
	}
}

func TestAWorkflowStopsAtAnErrorOrWhenItsContextEnds(t *testing.T) {
	var ran, progress strings.Builder
	err := recording("write").Run(t.Context(), &ran, &progress)
	if !errors.Is(err, errPhase) || ran.String() != "look write " ||
		!strings.Contains(progress.String(), "[write] Do write\n[write] stopped after") {
		t.Errorf("ran %q, %v:\n%s", ran.String(), err, progress.String())
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	ran.Reset()
	if err := recording("").Run(ctx, &ran, nil); !errors.Is(err, context.Canceled) || ran.Len() > 0 {
		t.Errorf("ran %q, %v", ran.String(), err)
	}
}

func TestAPhaseWhoseConditionIsFalseDoesNotRunHoweverItIsCalled(t *testing.T) {
	workflow := recording("")
	workflow[1].When = func(ran *strings.Builder) bool { return ran.Len() == 0 }
	workflow[3].When = func(ran *strings.Builder) bool { return ran.Len() > 0 }
	workflow = workflow.guarded()

	var ran, byHand, progress strings.Builder
	err := workflow.Run(t.Context(), &ran, &progress)
	for _, phase := range workflow {
		err = errors.Join(err, phase.Run(t.Context(), &byHand))
	}
	const want = "look judge run "
	if err != nil || ran.String() != want || byHand.String() != want || !strings.Contains(progress.String(), "[write] not needed") {
		t.Errorf("ran %q, and by hand %q, with the error %v:\n%s", &ran, &byHand, err, &progress)
	}
}

func TestOnlySkipAndOnlyOmitAPhase(t *testing.T) {
	var omitted bool
	workflow := recording("")
	workflow[0].Run = func(ctx context.Context, _ *strings.Builder) error {
		omitted = isOmitted(ctx, "run")
		return nil
	}
	skipped, errSkip := workflow.Skip("run")
	alone, errOnly := workflow.Only("write")
	if err := errors.Join(errSkip, errOnly); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		workflow Workflow[*strings.Builder]
		want     bool
	}{"whole": {workflow, false}, "a slice": {workflow[:1], false}, "Skip": {skipped, true}, "Only": {alone, true}} {
		if err := c.workflow.Run(t.Context(), &strings.Builder{}, nil); err != nil || omitted != c.want {
			t.Errorf("%s: omitted is %t, with the error %v", name, omitted, err)
		}
	}
}
