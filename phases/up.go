package phases

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/rollout"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

// Plan lists every difference between cluster.yaml and what is there. It changes nothing.
func Plan() Workflow[*UpRun] {
	return append(planning(goal{}), Phase[*UpRun]{Name: "list", Summary: "List the changes", Required: true, Run: listChanges})
}

// Up makes the changes that [Plan] lists, and proves the result. It goes by what is there, so running it again resumes.
func Up() Workflow[*UpRun] {
	confirm := Workflow[*UpRun]{{Name: "confirm", Summary: "Show the changes, and ask", Required: true, Run: confirmChanges}}
	return slices.Concat(planning(goal{change: true}), confirm, changing()).guarded()
}

// changing is the phases that make the changes.
func changing() Workflow[*UpRun] {
	return Workflow[*UpRun]{
		upStep("power-on", "Power on the control planes, and compare the rest", wakeControlPlanes, (*UpRun).hasStoppedControlPlanes),
		upStep("vms", "Make and start the VMs", makeVMs, (*UpRun).hasVMs),
		upStep("hosts", "Prepare the hosts", prepareHosts, (*UpRun).hasHosts),
		upStep("init", "Start the cluster", initCluster, (*UpRun).hasInit),
		upStep("prune-dead", "Remove the Nodes that have left cluster.yaml and are down", pruneDead, (*UpRun).hasRemovals),
		upStep("certificates", "Renew the certificates that are due", renewCertificates, (*UpRun).hasRenewals),
		{Name: "compare-again", Summary: "Compare what expired certificates had hidden", Run: compareAgain, When: (*UpRun).hasRenewedExpired},
		upStep("control-planes", "Upgrade the control planes, one at a time", upgradeControlPlanes, (*UpRun).hasControlPlaneUpgrades),
		upStep("settings", "Change the control planes' settings, one at a time", changeSettings, (*UpRun).hasSettings),
		upStep("encryption", "Encrypt the Secrets, or finish a change of keys", encryptSecrets, (*UpRun).hasEncryption),
		upStep("addons", "Bring the addons, labels and taints up to date", updateAddons, (*UpRun).hasAddons),
		upStep("join", "Add the new nodes", joinNodes, (*UpRun).hasJoins),
		upStep("workers", "Drain and upgrade the workers", upgradeWorkers, (*UpRun).hasWorkerUpgrades),
		upStep("units", "Enable the systemd units that cluster.yaml asks for", enableNodeUnits, (*UpRun).hasUnits),
		upStep("kubelet-flags", "Change the kubelets' flags, a canary first", changeKubeletFlags, (*UpRun).hasKubeletFlags),
		upStep("kubelets", "Change the kubelets' settings, a canary first", changeKubelets, (*UpRun).hasKubelets),
		upStep("prune", "Drain and remove the other Nodes that have left cluster.yaml", pruneRest, (*UpRun).hasRemovals),
		upStep("verify", "See the Nodes Ready, and TCP reach pods on other nodes", verifyCluster, (*UpRun).hasNodes),
	}
}

// goal tells the workflows of an [UpRun] apart.
type goal struct {
	// change says that the changes are to be made, and replace names a node that is to be made anew.
	change  bool
	replace string
}

// planning is the phases that all of them begin with.
func planning(goal goal) Workflow[*UpRun] {
	load := func(ctx context.Context, r *UpRun) error {
		r.acting, r.replacing = goal.change && !r.DryRun, goal.replace
		r.listsRemovals = r.Prune || !goal.change
		return r.load(ctx)
	}
	return Workflow[*UpRun]{
		{Name: "load", Summary: "Read cluster.yaml and vCenter, and render", Required: true, Run: load},
		{Name: "survey", Summary: "Ask each node for its report, and read the cluster", Required: true, Run: survey},
		{Name: "compare", Summary: "Compare all that with cluster.yaml", Required: true, Run: compareAll},
	}
}

// upStep makes a phase that a dry run leaves out: the list of changes is its account.
func upStep(name, summary string, step func(context.Context, *UpRun) error, needed func(*UpRun) bool) Phase[*UpRun] {
	return Phase[*UpRun]{Name: name, Summary: summary, When: func(r *UpRun) bool { return !r.DryRun && needed(r) },
		Run: func(ctx context.Context, r *UpRun) error {
			r.board = r.rc.Progress.Board()
			defer r.board.Close()
			if err := step(ctx, r); err != nil {
				return r.stop(err)
			}
			return nil
		}}
}

// UpRun is one run of [Plan], [Up] or [Replace]. Close it afterwards.
type UpRun struct {
	Options
	// Objects is the output of kubectl get, which Plan reads in place of the cluster and the nodes.
	Objects string
	// Parallel is how many nodes are worked on at a time, and MaxUnavailable how many workers are out of service. Zero means 10, and 1.
	Parallel, MaxUnavailable int
	// Prune removes the Nodes whose VM is not in cluster.yaml, and destroys those VMs that this tool has made.
	Prune bool
	// VMsOnly makes and starts the VMs of machines, and leaves them bare, as for [Restore].
	VMsOnly bool
	// Adopt takes over a cloud provider or CSI driver that was installed by other means.
	Adopt bool
	// DeleteEmptyDirData and Force are those of kubectl drain, and DrainTimeout is its timeout.
	DeleteEmptyDirData, Force bool
	DrainTimeout              time.Duration

	// The run fills in the rest.

	// Result is nil until the changes are known.
	Result   *UpResult
	Findings bootstrap.Findings

	frame
	// resumeWith is the command that goes on after a failure. Empty means up.
	resumeWith string

	// acting says that changes are made, and listsRemovals that removals are among them. replacing names the node of Replace.
	acting, listsRemovals bool
	replacing             string

	plan     *bootstrap.Plan
	bundle   *bundle.Bundle
	accounts []bootstrap.Account
	// script is the file that install.command names, if it names one.
	script map[string][]byte

	// planLacksCluster says that the API server could not be asked about the VMs that are down.
	planLacksCluster bool
	answers          map[string]converge.Answer
	// lockedOut is why the cluster cannot be read, where a control plane has expired certificates.
	lockedOut error
	// renewedExpired says that this run has renewed some that had expired.
	renewedExpired bool
	// client and objects are nil while there is no cluster. A dump has only the objects.
	client  *kube.Client
	objects *kube.Snapshot

	vms      vmWork
	work     *converge.Work
	addons   addonWork
	kubelets *rollout.Update
	// settings holds the kubelet changes that a dump shows.
	settings []Change
	// encryption holds the change of keys, if there is one.
	encryption []Change

	// unprepared holds the workers whose hosts are prepared while the cluster starts.
	// initUnverified says that the first Node is waited for while the workers join.
	unprepared     []converge.Node
	initUnverified bool
	// halted says that the first control plane has failed while other nodes are worked on.
	halted atomic.Bool
	// restartedAddons names the workloads whose pods the run may have replaced.
	restartedAddons []string

	board   *term.Board
	outcome converge.Outcome
}

// UpResult lists what differs from cluster.yaml, in the order in which [Up] mends it.
type UpResult struct {
	Changes []Change `json:"changes"`
	// Changed says that Up has begun to make them, and Verified that it has made them all and seen the cluster work.
	Changed  bool `json:"changed"`
	Verified bool `json:"verified"`
}

// Change has an Area (such as node, control-plane or addon), an Action, a Subject and a Diff. It shows no secret.
type Change = converge.Change

// Pending reports whether a dry run has met anything that a real run would change.
func (r *UpRun) Pending() bool { return r.Result != nil && len(r.Result.Changes) > 0 }
