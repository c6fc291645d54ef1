package phases

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/restore"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// What [Restore] finds out before it changes anything.

func loadForRestore(ctx context.Context, r *RestoreRun) error {
	rc := r.start(r.Options, &r.Findings)
	r.Result, r.from, r.stage = nil, nil, ""
	r.up = &UpRun{Options: r.Options, frame: r.frame, Result: &UpResult{}, resumeWith: "restore"}
	r.attempt = restore.Attempt{Source: restore.Source{Survivor: r.FromNode}}
	switch {
	case (r.File == "") == (r.FromNode == ""), r.FromNode != "" && r.IdentityFile != "":
		return diag.Inputf("give either an archive, perhaps with --identity, or --from-node")
	case !rc.ReadsVCenter():
		return diag.Inputf("a saved topology does not prove that a VM is off; give cluster.yaml and let this ask vCenter")
	}
	cluster, err := rc.Config()
	if err != nil {
		return err
	}
	if err := checkConfirmed(rc, r.Confirm, cluster); err != nil {
		return err
	}
	if r.File != "" {
		if err := r.readArchive(ctx, cluster); err != nil {
			return err
		}
	}
	if r.up.script, err = installScript(cluster); err != nil {
		return err
	}
	// What answers at the endpoint now, if anything, is about to be replaced.
	rc.Memory.Cluster = func(context.Context) (*kube.Client, error) { return nil, run.ErrNoCluster }
	return r.render(ctx)
}

func (r *RestoreRun) archive() archive.File {
	return archive.File{Path: r.File, IdentityFile: r.IdentityFile}
}

func (r *RestoreRun) readArchive(ctx context.Context, cluster *bootstrap.Cluster) (err error) {
	defer r.rc.Progress.Working("Checking " + r.File)()
	if r.from, err = wait.Result(ctx, archive.File.Verify, r.archive()); err != nil {
		return err
	}
	r.attempt.SnapshotSHA256 = r.from.SnapshotSHA256
	return r.rc.Note(restore.CheckOrigin(r.File, r.from, cluster)...)
}

// render makes the plan and its bundle, and does without the VMs that are down.
func (r *RestoreRun) render(ctx context.Context) error {
	plan, findings, err := r.rc.CheckPlan(ctx)
	if err != nil {
		return err
	}
	findings = lists.Filter(restore.SpareDownVMs(plan, findings), func(f bootstrap.Finding) bool {
		return f.Check != checks.HostnameTwin.ID && !slices.Contains(r.Findings, f)
	})
	for i, finding := range findings {
		// The usual fix is a plain `up`, which would start a new cluster with another CA.
		if finding.Check == checks.NoControlPlane.ID && plan.Cluster.HasMachines() {
			findings[i].Fix = "run `kubeadm-vsphere up --vms-only`, which makes bare VMs, and then this again"
		}
	}
	if err := r.rc.AcceptPlan(findings); err != nil {
		return err
	}
	r.up.plan = plan
	r.up.bundle, err = r.rc.Bundle(ctx)
	return err
}

func inspectRestore(ctx context.Context, r *RestoreRun) error {
	for _, step := range []func(context.Context) error{r.survey, r.readSurvivor, r.checkSource, r.chooseAttempt} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if err := r.proveStopped(ctx); err != nil {
		return err
	}
	accounts, err := r.rc.Accounts.Addons(r.up.plan.Cluster)
	if err != nil {
		return err
	}
	r.up.accounts = accounts
	return tryLogins(ctx, r.rc, r.up.plan.Cluster, accounts) // the restored Secrets may hold an old password, and get these
}

// survey goes on without a worker that does not answer. Such a control plane could be running etcd.
func (r *RestoreRun) survey(ctx context.Context) error {
	plan := r.up.plan
	if r.FromNode != "" {
		if survivor, err := plannedNode(plan, r.FromNode); err != nil {
			return err
		} else if !survivor.IsControlPlane() {
			return diag.Inputf("--from-node %s is a worker, and has no etcd; name the control plane that is left", r.FromNode)
		}
	}
	defer r.rc.Progress.Working("Asking the nodes")()
	var request restore.Request
	if r.from != nil {
		request.SnapshotSize = r.from.SnapshotSize
	}
	answers := lists.Map(lists.Filter(plan.Nodes, func(n bootstrap.Node) bool { return !n.VM.Down() }), func(n bootstrap.Node) *surveyed {
		return &surveyed{Answer: restore.Answer{Node: n}}
	})
	err := sideBySide(ctx, answers, defaultParallel, func(ctx context.Context, a *surveyed) error {
		a.Status, a.failure = r.send(ctx, a.Node, request)
		return nil
	})
	if err != nil {
		return err
	}
	r.nodes = nil
	var findings bootstrap.Findings
	for _, answer := range answers {
		if answer.failure == nil {
			r.nodes = append(r.nodes, answer.Answer)
		} else {
			findings = append(findings, answer.findings()...)
		}
	}
	if len(r.controlPlanes()) == 0 && findings.Err() == nil {
		findings = append(findings, checks.RestoreUnsafe.Finding(plan.Cluster.Name, "has no control plane that is up",
			"power one on, or put a bare VM into a control plane pool"))
	}
	return r.rc.Note(findings...)
}

// surveyed is what came of asking a node.
type surveyed struct {
	restore.Answer
	failure error
}

func (s surveyed) findings() bootstrap.Findings {
	findings := converge.FailureOf("restore", s.Name, "its inspection", s.failure)
	if !s.IsControlPlane() {
		return bootstrap.Findings{checks.HostUnreachable.As(bootstrap.SeverityWarning).Finding(s.Name,
			"is left out, so neither its cluster nor its return is checked: "+findings[0].Message, findings[0].Fix)}
	}
	if slices.ContainsFunc(findings, func(f bootstrap.Finding) bool { return f.Check == checks.RestoreUnsafe.ID }) {
		return findings
	}
	return append(findings, checks.RestoreUnsafe.Finding(s.Name, "is up and cannot be asked, so its etcd cannot be proved stopped",
		"let SSH reach it, so that the restore can stop it; or power the VM off"))
}

// readSurvivor makes of that node what an archive would have told.
func (r *RestoreRun) readSurvivor(ctx context.Context) error {
	if r.FromNode == "" {
		return nil
	}
	if !slices.ContainsFunc(r.nodes, func(a restore.Answer) bool { return a.Name == r.FromNode && a.Status.Origin != nil }) {
		return r.rc.Note(checks.RestoreUnsafe.Finding(r.FromNode, "is down, so its data cannot be read", "power it on"))
	}
	survivor := r.node(r.FromNode)
	machine, err := r.rc.Machine(ctx, survivor.Node)
	if err != nil {
		return err
	}
	r.from = &archive.Archive{Origin: *survivor.Status.Origin, Keys: archive.Keys{}}
	for name, mode := range survivor.Status.Keys {
		content, err := machine.ReadFile(ctx, name)
		if err != nil {
			return err
		}
		r.from.Keys[name] = archive.Key{Mode: mode, Content: content}
	}
	return r.rc.Note(restore.CheckOrigin(r.FromNode, r.from, r.up.plan.Cluster)...)
}

func (r *RestoreRun) checkSource(ctx context.Context) error {
	source, cluster, some := r.File+r.FromNode, r.up.plan.Cluster, r.controlPlanes()[0].Name
	files, err := r.up.bundle.Node(some)
	if err != nil {
		return err
	}
	// The API servers must read the data as it is, whatever cluster.yaml has said since.
	encrypted := r.from.EncryptionConfig == wellknown.EncryptionConfig
	if cluster.EncryptSecrets != encrypted && (cluster.EncryptSecrets || !restore.NamesEncryption(files)) {
		cluster.EncryptSecrets = encrypted
		_ = r.rc.Note(checks.Drift.Finding("encryptSecrets", // a warning refuses nothing
			"is "+strconv.FormatBool(encrypted)+" for the restored data, and so it stays through the restore",
			"run `kubeadm-vsphere plan` afterwards"))
		if err := r.render(ctx); err != nil {
			return err
		}
		return r.checkSource(ctx)
	}
	return r.rc.Note(slices.Concat(
		restore.CheckSettings(restore.SettingsOf(files)),
		restore.CheckNetwork(source, r.from.Network, restore.SettingsOf(files)),
		restore.CheckNodes(source, r.from, cluster, r.nodes),
		restore.CheckEncryption(source, r.from, files),
	)...)
}

func (r *RestoreRun) chooseAttempt(context.Context) error {
	controlPlanes := r.controlPlanes()
	members := restore.KnownMembers(r.from.Members, controlPlanes)
	if journal := restore.Resumed(r.attempt.Source, controlPlanes); journal != nil {
		r.attempt, r.stage = journal.Attempt, journal.Stage
		r.attempt.Members = members
		return nil
	}
	first := restore.ChooseFirst(controlPlanes)
	if r.FromNode != "" {
		first = r.node(r.FromNode)
	}
	r.attempt.ID, r.attempt.First, r.attempt.Origin, r.attempt.Members = rand.Text(), first.Name, r.from.Origin, members
	return r.rc.Note(restore.CheckFirst(first, r.from.Origin, controlPlanes)...)
}

// proveStopped asks vCenter and the network about every member that the restore does not stop itself.
func (r *RestoreRun) proveStopped(ctx context.Context) (err error) {
	absent, peers := restore.Absentees(r.up.plan, r.attempt.Members, r.controlPlanes())
	found, status := &bootstrap.Topology{}, &restore.Status{}
	if uuids := slices.DeleteFunc(lists.Map(absent, func(a restore.Absent) string { return a.UUID }), isEmpty); len(uuids) > 0 {
		if found, err = r.rc.FindVMs(ctx, uuids...); err != nil {
			return err
		}
	}
	if len(peers) > 0 {
		if status, err = r.send(ctx, r.first().Node, restore.Request{Step: restore.Probe, Peers: peers}); err != nil {
			return fmt.Errorf("have %s try the addresses of etcd's members: %w", r.attempt.First, err)
		}
	}
	proof := restore.ProveStopped(absent, found, status.Answering)
	if r.Result != nil && !slices.Equal(proof.Unseen, r.unseen) {
		return diag.WithFix(errors.New("vCenter shows other VMs than when you were asked"), "run this again")
	}
	r.unseen = proof.Unseen
	return r.rc.Note(lists.Filter(proof.Findings, func(f bootstrap.Finding) bool { return !slices.Contains(r.Findings, f) })...)
}

func isEmpty(text string) bool { return text == "" }

func confirmRestore(_ context.Context, r *RestoreRun) error {
	others := r.otherControlPlanes()
	r.Result = &RestoreResult{
		Node: r.from.Node, Taken: r.from.Taken, Lost: r.lost(), Kept: map[string]string{}, Resumed: r.stage != "",
		ControlPlanes: append([]string{r.attempt.First}, lists.Map(others, func(a restore.Answer) string { return a.Name })...),
	}
	work := "rebuild the control plane on " + term.List(r.Result.ControlPlanes) + " from " + r.File + r.FromNode
	if r.Result.Resumed {
		work = "go on to " + work
	}
	if r.DryRun {
		r.rc.Gate.Expect(work)
		return nil
	}
	question := "This will " + work + ", and bring the addons to cluster.yaml.\n" +
		"Each control plane keeps its present files and data in a folder.\n" + r.Result.Lost
	if len(r.unseen) > 0 {
		question += "\nYou vouch that the earlier VMs of " + term.List(r.unseen) +
			" are gone: vCenter shows none, and their etcd does not answer."
	}
	if err := confirmByName(r.rc, r.Confirm, r.up.plan.Cluster, question); err != nil {
		return err
	}
	r.Result.Changed = true
	return nil
}

func (r *RestoreRun) lost() string {
	if r.FromNode != "" {
		return "Any write that the other members had taken, and that " + r.FromNode + " had not yet heard of, is lost."
	}
	return strings.Join([]string{
		"Every change to the cluster since " + r.from.Taken.Format(time.RFC3339) + " is lost:",
		"newer objects vanish and their pods are stopped, and deleted ones come back.",
		"The data in volumes stays as it is now.",
	}, " ")
}
