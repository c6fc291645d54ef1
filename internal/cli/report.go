package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

// noFields is the result of a command that has only findings.
var noFields = &struct{}{}

// report prints how a run ended, and returns the error that gives the exit status. result is nil if the run did not get as far.
// For -o json and yaml that is one object. Otherwise it is what table writes (table may be nil), then the findings.
func report[Result any](a *app, findings bootstrap.Findings, result *Result, err error, table func(io.Writer, *Result)) error {
	a.reported = true
	findings = withRefusal(findings, err)
	if a.structured() {
		return cmp.Or(printObject(a, findings, result, err), err, findings.Err())
	}
	var text bytes.Buffer
	if result != nil && table != nil {
		table(&text, result)
	}
	if a.flags.dryRun && a.started && !a.pending && text.Len() == 0 && err == nil && findings.Err() == nil {
		idle := io.Writer(&text)
		if table == nil {
			idle = a.Err // the command may have printed a file's content
		}
		_, _ = fmt.Fprintln(idle, "Nothing would change.")
	}
	out, unshown := a.Out, findings[a.shown:]
	if result == nil && err != nil && refusalOf(err) == nil {
		out = a.Err // beside the error
	}
	if text.Len() > 0 && len(unshown) > 0 {
		text.WriteByte('\n')
	}
	_, unwritten := io.WriteString(a.Out, term.Clean(text.String()))
	return cmp.Or(unwritten, printFindings(out, unshown), err, findings.Err())
}

// reportFile is report for a command whose standard output is a file's content, so that the findings go to standard error.
func reportFile[Result any](a *app, findings bootstrap.Findings, result *Result, err error, text func(*Result) ([]byte, error)) error {
	if a.structured() || result == nil {
		return report(a, findings, result, err, nil)
	}
	a.reported = true
	content, unwritten := text(result)
	if unwritten == nil {
		_, unwritten = a.Out.Write(content)
	}
	return cmp.Or(unwritten, printFindings(a.Err, findings), err)
}

// ifDone keeps back the result of a run that has stopped, whose fields would say less than is so.
func ifDone[Result any](result Result, err error) *Result {
	if err != nil {
		return nil
	}
	return &result
}

// withRefusal adds the findings that a job has refused with, which the run has not noted.
func withRefusal(findings bootstrap.Findings, err error) bootstrap.Findings {
	refusal := refusalOf(err)
	if refusal == nil {
		return findings
	}
	noted := sets.New(findings...)
	return slices.Concat(findings, slices.DeleteFunc(slices.Clone(refusal.Findings), noted.Has))
}

func (a *app) structured() bool { return a.format.output == "json" || a.format.output == "yaml" }

// countFindings words the errors and the warnings.
func countFindings(findings bootstrap.Findings) (errors, warnings string) {
	return term.Count(findings.Count(bootstrap.SeverityError), "error"), term.Count(findings.Count(bootstrap.SeverityWarning), "warning")
}

func bySeverity(findings bootstrap.Findings) bootstrap.Findings {
	order := []bootstrap.Severity{bootstrap.SeverityError, bootstrap.SeverityWarning, bootstrap.SeverityInfo}
	sorted := append(bootstrap.Findings{}, findings...)
	slices.SortStableFunc(sorted, func(a, b bootstrap.Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return sorted
}

// printFindings writes findings for a person.
func printFindings(w io.Writer, findings bootstrap.Findings) error {
	colors := map[bootstrap.Severity]term.Color{
		bootstrap.SeverityError: term.Red, bootstrap.SeverityWarning: term.Yellow, bootstrap.SeverityInfo: term.Cyan,
	}
	indented := func(text string) string { return strings.ReplaceAll(term.Clean(text), "\n", "\n    ") }
	lines := bufio.NewWriter(w)
	for _, f := range bySeverity(findings) {
		severity := term.Paint(w, colors[f.Severity], string(f.Severity))
		_, _ = fmt.Fprintf(lines, "%s  %s  %s\n  %s\n", severity, f.Check, term.Line(f.Subject), indented(f.Message))
		if f.Fix != "" {
			_, _ = fmt.Fprintf(lines, "  fix: %s\n", indented(f.Fix))
		}
	}
	return lines.Flush()
}
