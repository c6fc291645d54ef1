package recovery

import (
	"context"
	"maps"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// reportKept is how long the status keeps the report of a machine that may have been removed.
const reportKept = 24 * time.Hour

// RetryFix says how to have a rejected login tried again.
const RetryFix = "if it was right, and the account has been unlocked or given its role, run `" + watchers.ForgetCommand + "`"

// report says why the watcher cannot act, or that it can: in the metrics, in the log and in the cluster.
func (s *Service) report(ctx context.Context, problem error) {
	fencing := &s.Watcher.fencing
	fencing.mu.Lock()
	defer fencing.mu.Unlock()
	report := s.reportOf(problem)
	report.Fencing = fencing.report()
	s.Watcher.Metrics.judged(problem, report.Fencing != nil && report.Fencing.Problem == "")
	s.print(report)
	s.printFencing(report.Fencing)
	unchanged := report.Problem == s.reported.Problem && ptr.Equal(report.Fencing, s.reported.Fencing) &&
		!s.logins.unshared() && !fencing.logins.unshared() && !s.turn.held
	if s.Watcher.Gate.DryRun || unchanged && report.Time.Sub(s.reported.Time) < watchers.ReportInterval {
		return
	}

	// A rejection must be written also when the watcher is being stopped.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), apiLimit)
	defer cancel()
	err := watchers.Update(ctx, s.Watcher.Client, s.Watcher.Gate, func(status *watchers.Status) {
		maps.DeleteFunc(status.Reports, func(_ string, old watchers.Report) bool { return report.Time.Sub(old.Time) > reportKept })
		status.Reports[s.Machine] = report
		s.logins.share(status)
		fencing.logins.share(status)
		if status.LoggingIn == s.Machine {
			status.LoggingIn = "" // in the same write as a rejection
		}
	})
	// After a failure the next step tries again, and the check takes silence for a watcher that is down.
	if err == nil {
		s.reported, s.turn.held = report, false
		s.logins.shared()
		fencing.logins.shared()
	}
}

func (s *Service) reportOf(problem error) watchers.Report {
	report := watchers.Report{Time: time.Now().UTC().Truncate(time.Second)}
	if problem == nil {
		return report
	}
	report.Problem, report.Fix = problem.Error(), diag.Fix(problem)
	if vcenter.IsRejected(problem) {
		mend := "correct the password, and start the watcher again"
		if s.FromCluster {
			mend = "run `kubeadm-vsphere up` or `kubeadm-vsphere apply --secrets-only` with the addons' present password"
		}
		report.Fix = mend + "; " + RetryFix
	}
	return report
}

func (s *Service) print(report watchers.Report) {
	switch report.Problem {
	case s.printed:
	case "":
		s.Watcher.Progress.Printf("can act again")
	case errStopped.Error():
	default:
		s.Watcher.Progress.Printf("cannot act: %s", report.Problem)
	}
	s.printed = report.Problem
}

func (s *Service) printFencing(report *watchers.Fencing) {
	var line string
	switch {
	case report != nil && report.Problem != "":
		line = "cannot fence: " + report.Problem
	case report != nil:
		line = "can fence"
	case s.printedFencing != "":
		line = errFencingOff.Error()
	}
	if line != s.printedFencing {
		s.Watcher.Progress.Printf("%s", line)
	}
	s.printedFencing = line
}
