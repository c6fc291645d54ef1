package phases

import (
	"cmp"
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/doctor"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/rollout"
)

// Doctor says what is wrong with a running cluster. It needs no cluster.yaml, and changes nothing but its ReportFile.
func Doctor() Workflow[*DoctorRun] {
	return Workflow[*DoctorRun]{{Name: "examine", Summary: "Join the cluster's objects with vCenter", Required: true, Run: examineAndReport}}
}

// DoctorRun is one run of [Doctor]. It has its results also if it is refused, or could not read vCenter or the API server.
type DoctorRun struct {
	Options
	// Objects is the output of kubectl get, to read in place of the cluster.
	Objects string
	// ReportFile is a file for the versions, the findings and the topology, with names replaced. It is written also if the run fails,
	// and replaces only an earlier report or an empty file. With it, vCenter is read even if no kubeconfig names a cluster.
	ReportFile string

	// The run fills in the rest.

	Result   *DoctorResult
	Findings bootstrap.Findings

	frame
}

// DoctorResult lists the Nodes that were examined.
type DoctorResult struct {
	Nodes []ExaminedNode `json:"nodes"`
	// VMs is set only if the API server could not be used. It lists the pools' VMs, as vCenter shows them.
	VMs []ExaminedVM `json:"vms,omitempty"`
}

// ExaminedVM has a VM's path (VM), the Role of its pool, and the Hostname, Power and IPs that vCenter reports.
type ExaminedVM = doctor.ExaminedVM

// ExaminedNode has a Node's Name and whether it is Ready, and the path (VM), Hostname and Power of its VM, if that was found.
type ExaminedNode = doctor.ExaminedNode

// examine keeps in seen what it has read so far.
func examine(ctx context.Context, r *DoctorRun, seen *examination) error {
	rc := r.rc
	cluster, err := rc.OptionalConfig()
	if err != nil {
		return err
	}
	objects, err := rc.Snapshot(ctx, r.Objects, doctor.Kinds()...)
	_, unusable := errors.AsType[*kube.AccessError](err)
	switch {
	case unusable:
		return examineVMs(ctx, r, seen, cluster, err)
	case diag.IsInput(err) && r.Objects == "" && r.ReportFile != "" && cluster != nil:
		return examineWithoutCluster(ctx, r, seen, cluster, err)
	case err != nil:
		return err
	}
	seen.objects = objects
	agents, err := readAgents(ctx, objects)
	if err != nil {
		return err
	}
	report, err := doctor.Examine(ctx, rc.Accounts, cluster, objects, agents)
	if err != nil {
		return err
	}
	seen.report = *report
	report.Findings = append(report.Findings, pendingOf(ctx, objects, cluster, report.Plan)...)
	r.Result = &DoctorResult{Nodes: report.Nodes}
	_, expiring := certificateCheck{r.Options, report.Plan, objects, nil}.run(ctx)
	if err := rc.Note(append(report.Findings, expiring...)...); err != nil || !report.Unfinished {
		return err
	}
	return diag.WithFix(errors.New("vCenter could not be read, so the cluster is not shown to be healthy"),
		"do what the not-checked finding says, and run this again")
}

func readAgents(ctx context.Context, objects *kube.Snapshot) (doctor.Agents, error) {
	status := rollout.StatusOf(objects)
	faulty := map[string]bool{}
	for _, node := range status.Nodes {
		faulty[node.Name] = node.Error != ""
	}
	applied, err := rollout.AppliedSettings(ctx, objects, status)
	return doctor.Agents{Findings: status.Findings, Faulty: faulty, Applied: applied}, err
}

// examineVMs reports what vCenter shows, and then fails for the reason that the API server could not be used.
func examineVMs(ctx context.Context, r *DoctorRun, seen *examination, cluster *bootstrap.Cluster, reason error) error {
	rc := r.rc
	if cluster == nil {
		_, expiring := certificateCheck{r.Options, nil, nil, reason}.run(ctx)
		if expiring.Err() != nil {
			return cmp.Or(rc.Note(expiring...), reason)
		}
		return diag.WithFix(reason, "with the cluster's cluster.yaml as --config, this command reports what vCenter shows")
	}
	report, err := doctor.ExamineVMs(ctx, rc.Accounts, cluster, reason)
	if err != nil {
		return errors.Join(reason, err)
	}
	seen.report = *report
	if len(report.VMs) > 0 {
		r.Result = &DoctorResult{Nodes: report.Nodes, VMs: report.VMs}
	}
	_, expiring := certificateCheck{r.Options, report.Plan, nil, reason}.run(ctx)
	return cmp.Or(rc.Note(append(expiring, report.Findings...)...), reason)
}
