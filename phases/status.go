package phases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/doctor"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/status"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// How long [Status] waits for what may be down.
const (
	statusAnswerLimit = 8 * time.Second
	// statusSSHLimit lets SSH give up on one control plane and ask the next.
	statusSSHLimit  = 20 * time.Second
	statusEtcdLimit = 15 * time.Second
)

// statusLimit lets a long deadline stretch one of those limits, and leaves time to answer once it has passed.
func statusLimit(ctx context.Context, usual time.Duration) time.Duration {
	const waits = 4
	if deadline, set := ctx.Deadline(); set {
		return max(usual, (time.Until(deadline) / waits).Round(time.Second))
	}
	return usual
}

// Status sums up the cluster of cluster.yaml, with the findings of [Doctor]. It changes nothing.
func Status() Workflow[*StatusRun] {
	return Workflow[*StatusRun]{{Name: "status", Summary: "Read the cluster and vCenter", Required: true, Run: readStatus}}
}

// StatusRun is one run of [Status]. It has its result also if it is refused, or could not read vCenter or the API server.
type StatusRun struct {
	Options
	// Objects is the output of kubectl get, to read in place of the cluster.
	Objects string

	// The run fills in the rest.

	Result   *StatusResult
	Findings bootstrap.Findings

	frame
	// giveUp ends the wait for the API server. It is nil outside that wait.
	giveUp *time.Timer
	// sessions holds the login to vCenter, if the plan has needed one.
	sessions vcenter.Sessions
}

type (
	// StatusResult has the Cluster's name and KubernetesVersion, whether it is Healthy, its Nodes, Etcd and Addons, and the Work that is left.
	StatusResult = status.Summary
	// StatusNode has a node's Name, Role and Pool, whether it has Joined and is Ready or Cordoned, its Version and IPs, and its VM and Power.
	StatusNode = status.Node
	// StatusAddon has an addon's Name, and the counts of its Ready and Desired pods.
	StatusAddon = status.Addon
	// StatusBackup says when a control plane, its Node, has last Taken a backup.
	StatusBackup = status.Backup
	// StatusWork has the Kind of work that is left, and its Subjects.
	StatusWork = status.Work
)

func readStatus(ctx context.Context, r *StatusRun) error {
	options := r.Options
	if r.Ask != nil {
		options.Ask = r.askUntimed
	}
	rc := r.start(options, &r.Findings)
	r.Result, r.sessions = nil, nil
	defer func() { r.sessions.Close() }()
	cluster, err := rc.Config()
	if err != nil {
		return err
	}
	if r.Ask != nil { // prompts come first, so that no limit has to cover one
		for _, server := range cluster.VCenters {
			if _, err := rc.Accounts.Reader(cluster, server); err != nil {
				return err
			}
		}
	}

	objects, unread := r.readObjects(ctx, cluster)
	if unread != nil && (ctx.Err() != nil || r.Objects != "" || diag.IsInput(unread) || vcenter.IsRejected(unread)) {
		return unread
	}
	report, err := r.examine(ctx, cluster, objects, unread)
	if err != nil {
		return err
	}
	var certificates []Certificate
	var expiring bootstrap.Findings
	if r.lacksCluster(report.Plan, unread) {
		report.Findings = status.WithoutCluster(report.Findings)
	} else {
		certificates, expiring = certificateCheck{r.Options, report.Plan, objects, unread}.runIn(ctx, rc)
	}
	refusal := rc.Note(slices.Concat(expiring, report.Findings)...)
	// What ignoreChecks hides was still not looked at.
	unchecked := slices.DeleteFunc(slices.Clone(report.Findings), func(f bootstrap.Finding) bool { return f.Check != checks.NotChecked.ID })
	r.Result = status.Summarize(status.Facts{
		Cluster: cluster, Objects: objects, NoCluster: errors.Is(unread, run.ErrNoCluster),
		Plan: report.Plan, Topology: report.Topology, VMOf: report.VMOf, Members: report.Members,
		Certificates: certificates,
		Findings:     slices.Concat(lists.Filter(r.Findings, bearsOnHealth), unchecked),
	})
	switch {
	case refusal != nil:
		return refusal
	case unread != nil:
		return diag.WithFix(errors.New("the API server could not be read, so the cluster is not shown to be healthy"), doAsFound)
	case report.Unfinished:
		return diag.WithFix(errors.New("vCenter could not be read, so the cluster is not shown to be healthy"), doAsFound)
	}
	return rc.Note(r.Result.Unready()...)
}

// lacksCluster reports whether no API server was read because none has been started, or there is no VM to run one.
func (r *StatusRun) lacksCluster(plan *bootstrap.Plan, unread error) bool {
	noVM := plan != nil && len(plan.Nodes)+len(plan.LeftOut) == 0
	return errors.Is(unread, run.ErrNoCluster) || unread != nil && noVM && !r.namesKubeconfig()
}

// bearsOnHealth leaves out certificates that were not read: a component that works proves that its own are valid today.
func bearsOnHealth(f bootstrap.Finding) bool {
	return f.Check != checks.NotChecked.ID || f.Subject != certificatesSubject
}

const doAsFound = "do what the findings say, and run this again"

// askUntimed keeps the time that a person takes, as over a host key, out of the wait for the API server.
func (r *StatusRun) askUntimed(question string, secret bool) (string, error) {
	if r.giveUp != nil && r.giveUp.Stop() {
		defer r.giveUp.Reset(statusSSHLimit)
	}
	return r.Ask(question, secret)
}

func (r *StatusRun) readObjects(ctx context.Context, cluster *bootstrap.Cluster) (*kube.Snapshot, error) {
	if r.Objects != "" {
		return r.rc.Dump(r.Objects)
	}
	limit := statusAnswerLimit
	var unplanned error
	if !r.namesKubeconfig() {
		// SSH needs the plan. A large vCenter may take longer over it than an API server gets.
		unplanned = r.planIfVCenterAnswers(ctx, cluster)
		if vcenter.IsRejected(unplanned) {
			return nil, unplanned // each further try would count toward a lockout
		} else if unplanned == nil {
			limit = statusSSHLimit
		}
	}
	if err := r.connect(ctx, statusLimit(ctx, limit)); err != nil && unplanned != nil && !diag.IsInput(err) {
		return nil, diag.WithFix(fmt.Errorf("the usual kubeconfig gives no access, and without vCenter no control plane can be asked: %w", err),
			"pass --kubeconfig")
	} else if err != nil {
		return nil, err
	}
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	return r.rc.Snapshot(ctx, "", doctor.Kinds()...)
}

func (r *StatusRun) planIfVCenterAnswers(ctx context.Context, cluster *bootstrap.Cluster) error {
	limited, cancel := context.WithTimeout(ctx, statusLimit(ctx, statusAnswerLimit))
	defer cancel()
	sessions, err := r.rc.LogIn(limited, cluster)
	if err != nil {
		return err
	}
	if _, err := r.rc.PlanThrough(ctx, sessions); err != nil {
		sessions.Close() // the examination starts afresh, within its limit
		return err
	}
	r.sessions = sessions
	return nil
}

func (r *StatusRun) connect(ctx context.Context, limit time.Duration) error {
	defer r.rc.Progress.Working("Connecting to the cluster")()
	late := diag.WithFix(wait.TimeoutError(fmt.Sprintf("no answer has come within %s", limit)),
		"see that the control planes run and can be reached, or allow more time with --timeout")
	limited, cancel := context.WithCancelCause(ctx)
	r.rc.Defer(func() { cancel(nil) })
	r.giveUp = time.AfterFunc(limit, func() { cancel(late) })
	_, err := r.rc.AdminCluster(limited)
	r.giveUp.Stop()
	r.giveUp = nil
	if err != nil {
		return cmp.Or(context.Cause(limited), err)
	}
	return nil
}

// examine has doctor judge all that was read. unread is why there are no objects.
func (r *StatusRun) examine(ctx context.Context, cluster *bootstrap.Cluster, objects *kube.Snapshot, unread error) (*doctor.Report, error) {
	options := doctor.Options{
		LoginLimit: statusLimit(ctx, statusAnswerLimit), EtcdLimit: statusLimit(ctx, statusEtcdLimit), Sessions: r.sessions,
	}
	if unread == nil {
		agents, err := readAgents(ctx, objects)
		if err != nil {
			return nil, err
		}
		report, err := options.Examine(ctx, r.rc.Accounts, cluster, objects, agents)
		if err == nil {
			report.Findings = append(report.Findings, pendingOf(ctx, objects, cluster, report.Plan)...)
		}
		return report, err
	}
	var causes bootstrap.Findings
	if refusal, refused := errors.AsType[*bootstrap.Refusal](unread); refused {
		causes = refusal.Findings
	} else if errors.Is(unread, run.ErrNoCluster) {
		causes = bootstrap.Findings{checks.ControlPlaneUnhealthy.Finding(cluster.Name, unread.Error(), diag.Fix(unread))}
	}
	if causes != nil {
		unread = errors.New("there is no access to it")
	}
	report, err := options.ExamineVMs(ctx, r.rc.Accounts, cluster, unread)
	if err == nil {
		report.Findings = slices.Concat(causes, report.Findings)
	}
	return report, err
}
