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
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// Doctor says what is wrong with a running cluster. It needs no cluster.yaml, and changes nothing.
func Doctor() Workflow[*DoctorRun] {
	return Workflow[*DoctorRun]{{Name: "examine", Summary: "Join the cluster's objects with vCenter", Required: true, Run: examine}}
}

// DoctorRun is one run of [Doctor]. It has its results also if it is refused, or could not read vCenter or the API server.
type DoctorRun struct {
	Options
	// Objects is the output of kubectl get, to read in place of the cluster.
	Objects string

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

func examine(ctx context.Context, r *DoctorRun) error {
	rc := r.start(r.Options, &r.Findings)
	cluster, err := rc.OptionalConfig()
	if err != nil {
		return err
	}
	objects, err := rc.Snapshot(ctx, r.Objects, doctor.Kinds()...)
	if _, unusable := errors.AsType[*kube.AccessError](err); unusable {
		return examineVMs(ctx, r, rc, cluster, err)
	} else if err != nil {
		return err
	}
	agents, err := readAgents(ctx, objects)
	if err != nil {
		return err
	}
	report, err := doctor.Examine(ctx, rc.Accounts, cluster, objects, agents)
	if err != nil {
		return err
	}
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
func examineVMs(ctx context.Context, r *DoctorRun, rc *run.Context, cluster *bootstrap.Cluster, reason error) error {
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
	if len(report.VMs) > 0 {
		r.Result = &DoctorResult{Nodes: report.Nodes, VMs: report.VMs}
	}
	_, expiring := certificateCheck{r.Options, report.Plan, nil, reason}.run(ctx)
	return cmp.Or(rc.Note(append(expiring, report.Findings...)...), reason)
}
