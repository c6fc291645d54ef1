package phases

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/restore"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

// Restore rebuilds the control plane from an archive of [Backup], or from the one etcd member that is left. Running it again resumes.
func Restore() Workflow[*RestoreRun] {
	return Workflow[*RestoreRun]{
		{Name: "load", Summary: "Check the whole archive, and read cluster.yaml and vCenter", Required: true, Run: loadForRestore},
		{Name: "inspect", Summary: "Check the cluster's identity, and etcd's members", Required: true, Run: inspectRestore},
		{Name: "confirm", Summary: "Say what is lost, and ask", Required: true, Run: confirmRestore},
		restoreStep("hosts", "Prepare the bare hosts", prepareRestoredHosts),
		restoreStep("upload", "Pull the images, and give the first control plane the snapshot", beginRestore),
		restoreStep("stop", "Stop every control plane, and keep its files and data", stopControlPlanes),
		restoreStep("etcd", "Make a new etcd of one member from the data", seedEtcd),
		restoreStep("init", "Start the first control plane", startRestored),
		restoreStep("nodes", "Register anew the Nodes that the data has wrong, and update the addons", renewNodes),
		restoreStep("join", "Add the other control planes, and any bare worker", joinRestored),
		restoreStep("verify", "See etcd healthy, the Nodes Ready, and TCP reach pods on other nodes", verifyRestored),
		restoreStep("volumes", "Compare the volumes with vCenter", compareRestoredVolumes),
		{Name: "finish", Summary: "Remove the journals", Run: finishRestore, When: func(r *RestoreRun) bool { return !r.DryRun }},
	}.guarded()
}

// restoreStep makes a phase that a dry run leaves out, and so does a run that has only to finish.
func restoreStep(name, summary string, step func(context.Context, *RestoreRun) error) Phase[*RestoreRun] {
	return Phase[*RestoreRun]{Name: name, Summary: summary, When: func(r *RestoreRun) bool { return !r.DryRun && r.stage != restore.Closed },
		Run: func(ctx context.Context, r *RestoreRun) error {
			r.up.board = r.rc.Progress.Board()
			defer r.up.board.Close()
			if err := step(ctx, r); err != nil {
				return r.up.stop(err)
			}
			return nil
		}}
}

// RestoreRun is one run of [Restore]. Close it afterwards.
type RestoreRun struct {
	Options
	// File is the archive, and IdentityFile holds the age private key of one that is encrypted.
	File, IdentityFile string
	// FromNode is the control plane whose present data takes the place of an archive.
	FromNode string
	// Confirm is the cluster's name, in place of a person who types it.
	Confirm string

	// The run fills in the rest.

	// Result is nil until all checks have passed.
	Result   *RestoreResult
	Findings bootstrap.Findings

	frame
	// up does what a restore has in common with [Up], within this run's context.
	up      *UpRun
	from    *archive.Archive
	attempt restore.Attempt
	// stage is the first control plane's when the run began.
	stage restore.Stage
	// nodes holds those that have answered, the control planes first.
	nodes []restore.Answer
	// unseen names the members that a person vouches for.
	unseen []string
}

// RestoreResult says what a restore rebuilds, and from what.
type RestoreResult struct {
	// Node is the control plane whose data it is, as of the time Taken.
	Node  string    `json:"node"`
	Taken time.Time `json:"taken"`
	// ControlPlanes lists those that are rebuilt, in order.
	ControlPlanes []string `json:"controlPlanes"`
	// Lost says in words what the cluster forgets.
	Lost string `json:"lost"`
	// Kept has, for each control plane that had anything, the folder there with what was replaced.
	Kept map[string]string `json:"kept"`
	// Resumed says that an earlier run had begun, and Changed that this one has.
	// Finished says that no step is left, and Verified that it has also seen the cluster work.
	Resumed  bool `json:"resumed"`
	Changed  bool `json:"changed"`
	Finished bool `json:"finished"`
	Verified bool `json:"verified"`
}

func (r *RestoreRun) controlPlanes() []restore.Answer {
	return lists.Filter(r.nodes, restore.Answer.IsControlPlane)
}

func (r *RestoreRun) first() restore.Answer { return r.node(r.attempt.First) }

func (r *RestoreRun) node(name string) restore.Answer {
	return r.nodes[slices.IndexFunc(r.nodes, func(a restore.Answer) bool { return a.Name == name })]
}

// send has a node run its part.
func (r *RestoreRun) send(ctx context.Context, node bootstrap.Node, request restore.Request) (*restore.Status, error) {
	machine, err := r.rc.Machine(ctx, node)
	if err != nil {
		return nil, err
	}
	request.Attempt = r.attempt
	command := r.up.command(node, "host", "restore", "--request", requestFile)
	command.Wait = !r.DryRun
	if command.Files[requestFile], err = json.Marshal(request); err != nil {
		return nil, err
	}
	status, _, err := remote.Result[restore.Status](ctx, machine, command)
	return &status, err
}

// take has these nodes take a step, so many at a time, and keeps their new status.
func (r *RestoreRun) take(ctx context.Context, nodes []restore.Answer, limit int, request restore.Request, t task) error {
	t.do = func(ctx context.Context, node converge.Node) error {
		r.up.board.Set(node.Name, t.noun)
		status, err := r.send(ctx, node.Node, request)
		if err == nil {
			*r.node(node.Name).Status = *status
		}
		return err
	}
	return r.up.each(ctx, lists.Map(nodes, asUpNode), limit, t)
}

func asUpNode(answer restore.Answer) converge.Node {
	node := converge.Node{Node: answer.Node, Report: converge.Report{Node: answer.Name, Stage: converge.Bare}}
	if answer.Status.Joined {
		node.Report.Stage = converge.Joined
	}
	return node
}
