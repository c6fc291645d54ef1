// Package cli is the command line: flags, printing and exit statuses. The work is in package phases.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

// The exit statuses.
const (
	exitFine       = 0
	exitFindings   = 1
	exitWrongInput = 2
	exitUnfinished = 3
	// exitChanges is only for `plan --exit-code`.
	exitChanges = 4
)

// Streams are the standard streams. Results go to Out and progress to Err.
type Streams struct {
	In  io.Reader
	Out io.Writer
	Err io.Writer
}

// Run runs the program with its arguments and returns the exit status.
func Run(ctx context.Context, streams Streams, args []string) int {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	a := newApp(streams, outputFlagsOf(args))
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	command, err := root.ExecuteContextC(ctx)
	a.stopTimeout()

	if err != nil && !a.started {
		err = diag.Problems{{Message: err.Error(), Fix: fmt.Sprintf("see '%s --help'", command.CommandPath())}}
	}
	if !a.reported {
		err = report(a, nil, noFields, err, nil)
	}
	defer a.events.flush()
	if status, passed := errors.AsType[passedStatus](err); passed {
		return int(status)
	}
	switch {
	case err == nil && a.differs:
		return exitChanges
	case err == nil:
		return exitFine
	case refusalOf(err) != nil:
		return exitFindings
	}
	a.printError(err)
	if diag.IsInput(err) {
		return exitWrongInput
	}
	return exitUnfinished
}

func refusalOf(err error) *bootstrap.Refusal {
	refusal, _ := errors.AsType[*bootstrap.Refusal](err)
	return refusal
}

func (a *app) printError(err error) {
	lines := []string{diag.Describe(err)}
	if problems, ok := err.(diag.Problems); ok { //nolint:errorlint // wrapped ones come with their own context
		lines = lines[:0]
		for _, problem := range problems {
			lines = append(lines, problem.String())
		}
	}
	for _, line := range lines {
		_, _ = fmt.Fprintf(a.Err, "%s %s\n", term.Paint(a.Err, term.Red, "error:"), term.Clean(line))
	}
}
