package converge

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

// Failure words how the work on a node has stopped: in which phase, with the last words of what ran there, and what to do.
// work is a noun, such as "the join".
func Failure(node, work string, err error) bootstrap.Findings {
	return FailureOf("up", node, work, err)
}

// FailureOf is Failure within any command.
func FailureOf(command, node, work string, err error) bootstrap.Findings {
	again := "mend the cause, and run `kubeadm-vsphere " + command + "` again, which resumes"
	failed, ran := errors.AsType[*remote.CommandError](err)
	if refusal, refused := errors.AsType[*bootstrap.Refusal](err); refused && !ran {
		return errorsOf(refusal.Findings)
	}
	if !ran {
		return bootstrap.Findings{checks.NodeFailed.Finding(node, work+" stopped: "+err.Error(), cmp.Or(diag.Fix(err), again))}
	}

	stopped := work + " stopped"
	if failed.Phase != "" {
		stopped += " in the phase " + failed.Phase
	}
	if refusals := errorsOf(failed.Findings); len(refusals) > 0 {
		return lists.Map(refusals, func(f bootstrap.Finding) bootstrap.Finding { return OnNode(node, stopped, f) })
	}
	message := stopped + ": " + failed.Message
	if len(failed.LastLines) > 0 {
		message += "\nits last lines:\n  " + strings.Join(failed.LastLines, "\n  ")
	}
	return bootstrap.Findings{checks.NodeFailed.Finding(node, message, cmp.Or(failed.Fix, again))}
}

// OnNode makes a finding that a node has raised say which node that was. context, which may be empty, begins its message.
func OnNode(node, context string, finding bootstrap.Finding) bootstrap.Finding {
	if finding.Subject != node {
		finding.Subject, finding.Message = node, fmt.Sprintf("%s: %s", finding.Subject, finding.Message)
	}
	if context != "" {
		finding.Message = context + ": " + finding.Message
	}
	return finding
}

func errorsOf(findings bootstrap.Findings) bootstrap.Findings {
	return lists.Filter(findings, func(f bootstrap.Finding) bool { return f.Severity == bootstrap.SeverityError })
}
