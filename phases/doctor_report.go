package phases

import (
	"cmp"
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/doctor"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/report"
)

// examination is what a run of [Doctor] has read, however far it came.
type examination struct {
	objects *kube.Snapshot
	report  doctor.Report
}

// examineAndReport is one phase, since a run that fails needs its report most.
func examineAndReport(ctx context.Context, r *DoctorRun) error {
	r.start(r.Options, &r.Findings)
	if !mayReplace(r.ReportFile, report.Kind) {
		return diag.Problems{{File: r.ReportFile, Message: "is not a report, so --report does not replace it", Fix: "name another file"}}
	}
	var seen examination
	err := examine(ctx, r, &seen)
	if r.ReportFile == "" || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	return cmp.Or(writeReport(r, &seen, err), err)
}

// examineWithoutCluster gives a report its topology before there is a cluster. It asks no node, and fails for that reason.
func examineWithoutCluster(ctx context.Context, r *DoctorRun, seen *examination, cluster *bootstrap.Cluster, reason error) error {
	found, err := doctor.ExamineVMs(ctx, r.rc.Accounts, cluster, errors.New("no kubeconfig leads to a cluster"))
	if err != nil {
		return err
	}
	seen.report = *found
	if len(found.VMs) > 0 {
		r.Result = &DoctorResult{Nodes: found.Nodes, VMs: found.VMs}
	}
	return cmp.Or(r.rc.Note(found.Findings...), reason)
}

func writeReport(r *DoctorRun, seen *examination, ended error) error {
	text, err := report.Marshal(report.Input{
		Cluster: r.rc.LoadedConfig(), Objects: seen.objects,
		Topology: seen.report.Topology, VMOf: seen.report.VMOf, Logins: seen.report.Logins,
		Findings: r.Findings, Err: ended,
	})
	if err != nil {
		return err
	}
	if err := r.rc.Gate.WriteFile(r.ReportFile, text, 0o600); err != nil {
		return diag.WithFix(err, "give --report a file that you may write")
	}
	if !r.DryRun {
		r.rc.Progress.Printf("Wrote the report to %s. Read it before you send it.", r.ReportFile)
	}
	return nil
}
