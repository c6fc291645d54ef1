package phases

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

const defaultParallel = 10

// restartLimit is how long an API server may take to come back, after a run that was cut short has restarted it.
const restartLimit = 90 * time.Second

func (r *UpRun) load(ctx context.Context) error {
	rc := r.start(r.Options, &r.Findings)
	r.Result, r.answers, r.client, r.objects, r.outcome = nil, nil, nil, nil, converge.Outcome{}
	r.renewedExpired = false
	cluster, err := rc.Config()
	if err != nil {
		return err
	}
	if err := r.checkOptions(cluster); err != nil {
		return err
	}
	if r.Objects != "" {
		r.objects, err = rc.Dump(r.Objects)
		rc.Memory.Dump = r.objects
	} else {
		r.script, err = installScript(cluster)
		rc.Memory.Cluster = r.clusterForPlan
	}
	if err != nil {
		return err
	}
	if err := r.loadVMs(ctx, cluster); err != nil {
		return err
	}
	return r.render(ctx)
}

// render makes the plan and its bundle.
func (r *UpRun) render(ctx context.Context) error {
	rc := r.rc
	r.planLacksCluster = false
	plan, findings, err := r.checkPlan(ctx)
	if err != nil {
		return err
	}
	// Every node that this run adds gets its provider ID, and so cannot be taken for its twin.
	findings = lists.Filter(converge.SpareDownWorkers(plan, findings), func(f bootstrap.Finding) bool {
		return f.Check != checks.HostnameTwin.ID
	})
	if err := rc.AcceptPlan(findings); err != nil {
		return err
	}
	r.plan = plan
	if r.vms.alone {
		return nil
	}
	r.bundle, err = rc.Bundle(ctx)
	return err
}

// clusterForPlan is asked about the VMs that are down. It does without an API server that is away,
// since only the nodes' reports, which need a plan, can tell whether that is because a run was cut short.
func (r *UpRun) clusterForPlan(ctx context.Context) (*kube.Client, error) {
	if r.vms.alone {
		return r.clusterIfUp(ctx)
	}
	client, err := r.rc.AdminCluster(ctx)
	if isAway(err) && ctx.Err() == nil {
		r.planLacksCluster = true
		return nil, run.ErrNoCluster
	}
	return client, err
}

// awaitCluster gives an API server that is away some time to come back.
func (r *UpRun) awaitCluster(ctx context.Context, limit time.Duration) (client *kube.Client, _ error) {
	patience, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	_ = wait.For(patience, func(context.Context) error { // its own error says less than the last try's
		client, last = r.rc.AdminCluster(ctx)
		if isAway(last) {
			return last
		}
		return nil
	})
	return client, last
}

func isAway(err error) bool {
	_, away := errors.AsType[*kube.AccessError](err)
	return away
}

func (r *UpRun) checkOptions(cluster *bootstrap.Cluster) error {
	switch {
	case r.Bundle != "":
		return diag.Inputf("this renders cluster.yaml itself, and takes no bundle")
	case r.Objects != "" && r.acting:
		return diag.Inputf("a dump does not prove what a cluster is now, so only a plan can go by one")
	case r.Prune && !r.rc.ReadsVCenter():
		return diag.Inputf("a saved topology may lack a VM that has joined since, so --prune needs vCenter itself; leave out --topology")
	case r.replacing != "" && !r.rc.ReadsVCenter():
		return errSavedTopology
	case r.VMsOnly && (r.Prune || !cluster.HasMachines() || !r.rc.ReadsVCenter()):
		return diag.Inputf("--vms-only needs a pool with machines, and takes neither --prune nor --topology")
	case r.Parallel < 0, r.MaxUnavailable < 0, r.DrainTimeout < 0:
		return diag.Inputf("--parallel, --max-unavailable and --drain-timeout cannot be negative")
	case r.Adopt && cluster.GitOps:
		return diag.Inputf("--adopt installs the addons, and with gitOps they belong to git; adopt first, then set gitOps")
	}
	return nil
}

// installScript reads the file beside cluster.yaml that install.command starts with, so that it can go to the nodes.
func installScript(cluster *bootstrap.Cluster) (map[string][]byte, error) {
	words := strings.Fields(cluster.Install.Command)
	if len(words) == 0 || !strings.HasPrefix(words[0], "./") {
		return nil, nil
	}
	script, err := input.ReadFile(cluster.Source.Path(words[0]))
	return map[string][]byte{words[0]: script}, diag.WithFix(err, "install.command names it")
}

func survey(ctx context.Context, r *UpRun) (err error) {
	r.lockedOut = nil
	if r.Objects != "" {
		return r.rc.Note(checks.NotChecked.Finding(r.Objects,
			"stands for the cluster, so the hosts, the kubelets' files, and all of the addons but their images were not compared",
			"leave out --objects to ask the nodes and the API server"))
	}
	if r.vms.alone {
		return nil
	}
	if r.answers, err = r.ask(ctx, r.plan.Nodes); err != nil {
		return err
	}
	if converge.Starting(r.plan, r.answers) {
		return nil
	}
	err = r.readCluster(ctx)
	if errors.Is(err, run.ErrNoCluster) {
		return nil
	}
	if r.mayBeLockedOut(ctx, err) {
		r.lockedOut, r.client, r.objects = err, nil, nil
		return nil
	}
	// What keeps a control plane from answering is the more likely cause, and has the better fix.
	if err != nil && ctx.Err() == nil {
		facts := converge.Facts{Plan: r.plan, Answers: r.answers, Ignored: r.rc.IgnoreChecks()}
		return cmp.Or(r.rc.Note(converge.Unanswered(facts)...), err)
	}
	return err
}

func (r *UpRun) readCluster(ctx context.Context) (err error) {
	defer r.rc.Progress.Working("Reading the cluster")()
	var patience time.Duration
	if converge.AnyReport(r.answers, func(report converge.Report) bool { return report.Upgrading || report.Stage == converge.Joining }) {
		patience = restartLimit
	}
	client, err := r.awaitCluster(ctx, patience)
	if err != nil {
		return err
	}
	if r.planLacksCluster {
		if err := r.render(ctx); err != nil {
			return err
		}
	}
	if r.planLacksCluster {
		return diag.WithFix(errors.New("the API server comes and goes"), "run `kubeadm-vsphere status`")
	}
	if err := r.askAgainForSettings(ctx); err != nil {
		return err
	}
	objects, err := client.ReadOverview(ctx, slices.Concat(upgrade.Kinds(), apply.Kinds())...)
	if err != nil {
		return err
	}
	r.client, r.objects = client, objects
	return objects.Unread(kube.Nodes)
}

// ask gets the reports of those nodes that are up. Only the end of the context is an error: each answer has its own findings.
func (r *UpRun) ask(ctx context.Context, nodes []bootstrap.Node) (map[string]converge.Answer, error) {
	defer r.rc.Progress.Working("Asking the nodes")()
	answers := map[string]converge.Answer{}
	var mu sync.Mutex
	running := lists.Filter(nodes, func(node bootstrap.Node) bool { return !node.VM.Down() })
	err := sideBySide(ctx, running, r.parallel(), func(ctx context.Context, node bootstrap.Node) error {
		answer := r.askNode(ctx, node)
		mu.Lock()
		defer mu.Unlock()
		answers[node.Name] = answer
		return nil
	})
	return answers, err
}

func (r *UpRun) askNode(ctx context.Context, node bootstrap.Node) converge.Answer {
	if r.vms.IsNew(node.VM.Name) {
		return newVMAnswer()
	}
	machine, err := r.rc.Machine(ctx, node)
	if err != nil {
		return converge.Answer{Findings: converge.Failure(node.Name, "the connection", err)}
	}
	command := r.command(node, "host", "report")
	// Only a run that will change the node needs it at rest.
	command.Wait = r.acting
	command.OnLine = func(line string) { r.rc.Progress.Printf("%s: %s", node.Name, line) }
	report, findings, err := remote.Result[converge.Report](ctx, machine, command)
	// Whether kubeadm has run there counts even if the rest of the report has failed.
	if err != nil && report.Stage == "" {
		return converge.Answer{Reached: true, Findings: converge.Failure(node.Name, "its report", err)}
	}
	if err != nil && findings.Err() == nil {
		findings = append(findings, converge.Failure(node.Name, "its report", err)...)
	}
	if !machine.ProgramCurrent() {
		report.HostSteps = append([]string{converge.InstallProgram}, report.HostSteps...)
	}
	onNode := func(f bootstrap.Finding) bootstrap.Finding { return converge.OnNode(node.Name, "", f) }
	return converge.Answer{Report: &report, Reached: true, Findings: lists.Map(findings, onNode)}
}

func (r *UpRun) parallel() int { return cmp.Or(r.Parallel, defaultParallel) }

func (r *UpRun) maxUnavailable() int { return min(cmp.Or(r.MaxUnavailable, 1), r.parallel()) }
