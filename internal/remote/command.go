package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote/serve"
)

func (m *sshMachine) Run(ctx context.Context, command Command) (json.RawMessage, error) {
	if strings.ContainsRune(strings.Join(command.Args, ""), 0) {
		return nil, errors.New("an argument holds a zero byte, which no program can take")
	}
	request, err := json.Marshal(serve.Request{Files: command.Files, Wait: command.Wait})
	if err != nil {
		return nil, err
	}
	conn, err := m.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer m.fleet.release(conn)
	path, err := m.runnable(ctx, conn)
	if err != nil {
		return nil, err
	}

	words := slices.Concat([]string{path, "host", "run", "-o", "json", "--progress", "json", "--"}, command.Args)
	progress := &follower{command: command}
	result, err := m.run(ctx, conn, call{script: newScript("run", `"$@"`, words...), input: request, holdInput: true, onLine: progress.read})
	if err != nil {
		return nil, err
	}
	return progress.conclude(result.status, result.printed)
}

// follower reads a command's --progress json.
type follower struct {
	command Command
	phase   string
	// failed says that all further lines repeat the error.
	failed bool
	last   tail
}

func (f *follower) read(line string) {
	var event struct{ Type, Phase, Message string }
	if json.Unmarshal([]byte(line), &event) != nil || event.Type == "" { // from the shell, or a panic
		event.Type, event.Message, f.failed = "message", line, false
	}
	switch event.Type {
	case "phase-started":
		f.phase, f.failed = term.Line(shorten(event.Phase)), false
		if f.command.OnPhase != nil {
			f.command.OnPhase(f.phase, term.Line(shorten(event.Message)))
		}
	case "phase-failed":
		f.failed = true
	case "message":
		text := term.Line(strings.ReplaceAll(shorten(strings.TrimRight(event.Message, "\r")), "\t", "    "))
		if !f.failed {
			f.last.add(text)
		}
		if f.command.OnLine != nil {
			f.command.OnLine(text)
		}
	}
}

// conclude turns a command's exit status and standard output into the results of [Machine.Run].
func (f *follower) conclude(status int, printed []byte) (json.RawMessage, error) {
	var envelope struct {
		Findings bootstrap.Findings
		Error    struct{ Message, Fix string }
	}
	failure := &CommandError{Status: status, Phase: f.phase, LastLines: f.last.all()}
	if json.Unmarshal(printed, &envelope) != nil || envelope.Findings == nil {
		failure.Message = fmt.Sprintf("kubeadm-vsphere has ended on the node with status %d and no result", status)
		failure.Fix = "look for the cause in the node's journal, such as a lack of memory, and run this again"
		if status == 0 {
			return nil, errors.New(failure.Message)
		}
		return nil, failure
	}
	if status == 0 {
		return printed, nil
	}

	failure.Message, failure.Fix = clean(envelope.Error.Message), clean(envelope.Error.Fix)
	for _, finding := range envelope.Findings {
		finding.Check, finding.Subject = clean(finding.Check), clean(finding.Subject)
		finding.Severity = bootstrap.Severity(clean(string(finding.Severity)))
		finding.Message, finding.Fix = clean(finding.Message), clean(finding.Fix)
		failure.Findings = append(failure.Findings, finding)
		if failure.Message == "" && finding.Severity == bootstrap.SeverityError {
			failure.Message, failure.Fix = finding.Message, finding.Fix
		}
	}
	failure.Message = cmp.Or(failure.Message, fmt.Sprintf("kubeadm-vsphere has ended on the node with status %d", status))
	return printed, failure
}
