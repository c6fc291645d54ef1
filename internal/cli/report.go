package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/toyaml"
)

// errReported ends a command whose result, with a finding of severity error, is already printed.
var errReported = errors.New("a finding is an error")

// report prints a command's result. For -o json and yaml that is one object with the
// findings and the fields of a struct; otherwise it is what table writes (table may be nil), then the findings.
func report[Fields any](a *app, findings bootstrap.Findings, fields Fields, table func(io.Writer)) error {
	var encoded []byte
	if a.structured() {
		var err error
		if encoded, err = json.Marshal(fields); err != nil {
			return err
		}
	}
	findings = findings.Ignore(a.flags.ignoreChecks)
	if err := a.print(findings, encoded, table); err != nil || findings.Err() == nil {
		return err
	}
	return errReported
}

func (a *app) structured() bool { return a.flags.output == "json" || a.flags.output == "yaml" }

func (a *app) print(findings bootstrap.Findings, fields []byte, table func(io.Writer)) error {
	findings = bySeverity(findings)
	if a.structured() {
		return a.printObject(findings, fields)
	}
	var text bytes.Buffer
	if table != nil {
		table(&text)
	}
	if text.Len() > 0 && len(findings) > 0 {
		text.WriteByte('\n')
	}
	if _, err := io.WriteString(a.Out, term.Clean(text.String())); err != nil {
		return err
	}
	return printFindings(a.Out, findings)
}

func bySeverity(findings bootstrap.Findings) bootstrap.Findings {
	order := []bootstrap.Severity{bootstrap.SeverityError, bootstrap.SeverityWarning, bootstrap.SeverityInfo}
	sorted := append(bootstrap.Findings{}, findings...)
	slices.SortStableFunc(sorted, func(a, b bootstrap.Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return sorted
}

func (a *app) printObject(findings bootstrap.Findings, fields []byte) error {
	object, err := json.Marshal(struct {
		Findings bootstrap.Findings `json:"findings"`
	}{findings})
	if err != nil {
		return err
	}
	if len(fields) > len("{}") && fields[0] == '{' {
		object = slices.Concat(fields[:len(fields)-1], []byte(","), object[1:])
	}
	format := jsonText
	if a.flags.output == "yaml" {
		format = yamlText
	}
	text, err := format(object)
	if err == nil {
		_, err = a.Out.Write(text)
	}
	return err
}

func jsonText(object []byte) ([]byte, error) {
	var text bytes.Buffer
	err := json.Indent(&text, object, "", "  ")
	// JSON leaves some control characters as they are. Clean's escapes are JSON's too.
	return []byte(term.Clean(text.String()) + "\n"), err
}

func yamlText(object []byte) ([]byte, error) {
	root, err := toyaml.Tree(object)
	if err != nil {
		return nil, err
	}
	return toyaml.Display(root)
}

// printFindings writes findings for a person. A command whose standard output is a file's content gives it a.Err.
func printFindings(w io.Writer, findings bootstrap.Findings) error {
	colors := map[bootstrap.Severity]term.Color{
		bootstrap.SeverityError: term.Red, bootstrap.SeverityWarning: term.Yellow, bootstrap.SeverityInfo: term.Cyan,
	}
	indented := func(text string) string { return strings.ReplaceAll(term.Clean(text), "\n", "\n    ") }
	lines := bufio.NewWriter(w)
	for _, f := range bySeverity(findings) {
		_, _ = fmt.Fprintf(lines, "%s  %s  %s\n  %s\n", term.Paint(w, colors[f.Severity], string(f.Severity)), f.Check, term.Line(f.Subject), indented(f.Message))
		if f.Fix != "" {
			_, _ = fmt.Fprintf(lines, "  fix: %s\n", indented(f.Fix))
		}
	}
	return lines.Flush()
}
