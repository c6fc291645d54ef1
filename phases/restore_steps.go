package phases

import (
	"context"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/restore"
)

// How [Restore] rebuilds the cluster.

// prepareRestoredHosts installs this program on every control plane, whose units will name it, and prepares all that have not joined.
func prepareRestoredHosts(ctx context.Context, r *RestoreRun) error {
	r.up.work = &converge.Work{}
	for _, answer := range r.nodes {
		node := asUpNode(answer)
		if !answer.Status.Joined {
			node.Report.HostSteps = []string{converge.InstallProgram, "prepare the host"}
		} else if answer.IsControlPlane() {
			node.Report.HostSteps = []string{converge.InstallProgram}
		}
		r.up.work.Nodes = append(r.up.work.Nodes, node)
	}
	return prepareHosts(ctx, r.up)
}

func beginRestore(ctx context.Context, r *RestoreRun) error {
	if r.stage != "" {
		return nil
	}
	pull := task{noun: "pulling the images", done: "has the images"}
	if err := r.take(ctx, r.controlPlanes(), defaultParallel, restore.Request{Step: restore.Pull}, pull); err != nil {
		return err
	}
	if r.File != "" {
		r.up.board.Set(r.attempt.First, "receiving the archive")
		if err := r.rc.Gate.Do("send "+r.File+" to "+r.attempt.First, func() error { return r.upload(ctx) }); err != nil {
			return err
		}
	}
	return r.takeOnFirst(ctx, restore.Begin, task{noun: "checking the data", done: "has the data"})
}

// upload decrypts on the way, so that the private key stays on this machine.
func (r *RestoreRun) upload(ctx context.Context) error {
	machine, err := r.rc.Machine(ctx, r.first().Node)
	if err != nil {
		return err
	}
	plain, err := r.archive().Open()
	if err != nil {
		return err
	}
	defer plain.Close()
	return machine.SendFile(ctx, restore.IncomingFile, plain)
}

func (r *RestoreRun) takeOnFirst(ctx context.Context, step restore.Step, t task) error {
	return r.take(ctx, []restore.Answer{r.first()}, 1, restore.Request{Step: step}, t)
}

func (r *RestoreRun) otherControlPlanes() []restore.Answer {
	return lists.Filter(r.controlPlanes(), func(a restore.Answer) bool { return a.Name != r.attempt.First })
}

// stopControlPlanes stops the first one last, so that a survivor hears all that the others still have to say.
func stopControlPlanes(ctx context.Context, r *RestoreRun) error {
	request := restore.Request{Step: restore.Stop, Keys: restore.SharedKeys(r.from.Keys, r.from.Origin)}
	running := slices.DeleteFunc(append(r.otherControlPlanes(), r.first()), func(a restore.Answer) bool { return a.HasStoppedIn(r.attempt) })
	err := r.take(ctx, running, 1, request, task{noun: "stopping the control plane", done: "is stopped"})
	r.noteKept()
	if err != nil {
		return err
	}
	return r.proveStopped(ctx) // again, since the answer and the upload may have taken long
}

func (r *RestoreRun) noteKept() {
	for _, answer := range r.controlPlanes() {
		if journal := answer.Status.Restore; journal != nil && journal.ID == r.attempt.ID && journal.Kept != "" {
			r.Result.Kept[answer.Name] = journal.Kept
		}
	}
}

func seedEtcd(ctx context.Context, r *RestoreRun) error {
	if r.stage == restore.Seeded {
		return nil
	}
	return r.takeOnFirst(ctx, restore.Seed, task{noun: "restoring etcd's data", done: "has etcd's data"})
}

func startRestored(ctx context.Context, r *RestoreRun) error {
	first := r.first()
	files, err := r.up.bundle.Node(first.Name)
	if err != nil {
		return err
	}
	// The cloud provider may need a new password before it can do anything, so the addons and the proof come later.
	command := r.up.command(first.Node, "init", "--skip-phases", "account,addons,verify")
	command.Args = slices.Concat(command.Args, []string{"--"}, restore.InitArguments(restore.SettingsOf(files)))
	start := task{"the start of the control plane", "runs the control plane", func(ctx context.Context, node converge.Node) error {
		_, err := execute[NodeResult](ctx, r.up, node.Node, command)
		return err
	}}
	if err := r.up.each(ctx, []converge.Node{asUpNode(first)}, 1, start); err != nil {
		return err
	}
	if err := r.takeOnFirst(ctx, restore.Register, task{noun: "registering its Node", done: "has its Node"}); err != nil {
		return err
	}
	if r.up.client, err = r.up.awaitCluster(ctx, wait.DefaultLimit); err != nil {
		return err
	}
	// The restored cluster knows the VMs that are down, which keeps their place in the addons.
	r.rc.Memory.Cluster = r.rc.AdminCluster
	return r.render(ctx)
}

func (r *RestoreRun) cluster() restore.Cluster {
	return restore.Cluster{Client: r.up.client, Gate: r.rc.Gate, FindVMs: r.rc.FindVMs}
}

func renewNodes(ctx context.Context, r *RestoreRun) error {
	refused, err := r.cluster().CorrectNodes(ctx, r.nodes, r.from.Members)
	if err != nil {
		return err
	}
	for _, finding := range refused {
		r.up.outcome.Fail(finding.Subject, bootstrap.Findings{finding})
	}
	objects, err := r.up.client.Read(ctx, kube.Nodes)
	if err != nil {
		return err
	}
	if err := objects.Unread(kube.Nodes); err != nil {
		return err
	}

	first := asUpNode(r.first())
	r.up.work = &converge.Work{Init: &first}
	var unregistered []restore.Answer
	for _, answer := range r.nodes {
		node := asUpNode(answer)
		r.up.work.Nodes = append(r.up.work.Nodes, node)
		if !answer.Status.Joined {
			r.up.work.Joins = append(r.up.work.Joins, node)
		} else if objects.Node(node.Name) == nil {
			unregistered = append(unregistered, answer)
		}
	}
	err = r.take(ctx, unregistered, defaultParallel, restore.Request{Step: restore.Register},
		task{noun: "registering its Node", done: "has a new Node"})
	if err != nil {
		return err
	}
	return updateAddons(ctx, r.up)
}

func joinRestored(ctx context.Context, r *RestoreRun) error {
	if !r.up.hasJoins() {
		return nil
	}
	return joinNodes(ctx, r.up)
}

// verifyRestored keeps its findings for the end: a worker that stays away is no reason to leave the restore unfinished.
func verifyRestored(ctx context.Context, r *RestoreRun) error {
	up := r.up
	if err := r.cluster().AwaitMembers(ctx, len(up.outcome.Sound(lists.Map(r.controlPlanes(), asUpNode)))); err != nil {
		return err
	}
	names := lists.Map(up.outcome.Sound(up.work.Nodes), func(n converge.Node) string { return n.Name })
	silent, err := r.cluster().AwaitKubelets(ctx, names)
	if err != nil {
		return err
	}
	for _, finding := range silent {
		up.outcome.Fail(finding.Subject, bootstrap.Findings{finding})
	}
	for _, name := range names {
		up.outcome.Begin(name) // so that each is waited for
	}
	up.work.Init = nil // the cluster is not new, so its pods stay where they are
	if err := up.prove(ctx); err != nil {
		return err
	}
	return r.noteUnproved(ctx)
}

// noteUnproved warns of the nodes that the proof has left out, and of the upgrades' marks that came back with the data.
func (r *RestoreRun) noteUnproved(ctx context.Context) error {
	objects, err := r.up.client.Read(ctx, kube.Nodes)
	if err != nil {
		return err
	}
	if err := objects.Unread(kube.Nodes); err != nil {
		return err
	}
	missed := restore.NotLookedAt(r.up.plan, objects.Nodes, r.nodes)
	r.up.Result.Verified = r.up.Result.Verified && len(missed) == 0
	holds, err := clusterlock.Report(ctx, objects, time.Now())
	for i := range holds {
		holds[i].Severity = bootstrap.SeverityWarning
	}
	r.up.outcome.Add(append(missed, holds...)...)
	return err
}

// compareRestoredVolumes stops at nothing, since the cluster runs by now.
func compareRestoredVolumes(ctx context.Context, r *RestoreRun) error {
	findings, err := r.compareVolumes(ctx)
	if err != nil {
		findings = append(findings, checks.NotChecked.Finding("volumes", "were not all compared with vCenter: "+err.Error(), diag.Fix(err)))
	}
	r.up.outcome.Add(findings...)
	return context.Cause(ctx)
}

func (r *RestoreRun) compareVolumes(ctx context.Context) (bootstrap.Findings, error) {
	kinds := []kube.Kind{kube.Nodes, kube.Volumes, kube.VolumeAttachments}
	objects, err := r.up.client.Read(ctx, kinds...)
	if err != nil {
		return nil, err
	}
	if err := objects.Unread(kinds...); err != nil {
		return nil, err
	}
	cluster := r.up.plan.Cluster
	sessions, err := r.rc.LogIn(ctx, cluster)
	if err != nil {
		return nil, err
	}
	defer sessions.Close()
	var uuids []string
	for i := range objects.Nodes {
		uuids = append(uuids, identity.BoundUUID(&objects.Nodes[i]))
	}
	vms, err := sessions.Find(ctx, slices.DeleteFunc(uuids, isEmpty)...)
	if err != nil {
		return nil, err
	}
	findings := restore.CompareAttachments(objects, vms)
	if cluster.CSI == nil && !restore.HasCSIVolumes(objects) {
		return findings, nil
	}
	volumes, err := sessions.Volumes(ctx)
	if err != nil {
		return findings, err
	}
	return append(findings, restore.CompareVolumes(objects, volumes, cluster.CSI)...), nil
}

// finishRestore leaves the first control plane's journal to the last, since that one says that the others need no stop.
func finishRestore(ctx context.Context, r *RestoreRun) error {
	r.noteKept()
	send := func(step restore.Step, nodes ...restore.Answer) error {
		for _, node := range nodes {
			if _, err := r.send(ctx, node.Node, restore.Request{Step: step}); err != nil {
				return r.up.stop(stopsTheRun(converge.FailureOf("restore", node.Name, "the end of the restore", err)))
			}
		}
		return nil
	}
	if err := send(restore.Close, r.first()); err != nil {
		return err
	}
	if err := send(restore.Finish, append(r.otherControlPlanes(), r.first())...); err != nil {
		return err
	}
	last := r.up.outcome.Take()
	r.Result.Finished, r.Result.Verified = true, r.up.Result.Verified && last.Err() == nil
	return r.rc.Note(slices.DeleteFunc(last, func(f bootstrap.Finding) bool { return slices.Contains(r.Findings, f) })...)
}
