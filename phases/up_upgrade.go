package phases

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

func (r *UpRun) hasControlPlaneUpgrades() bool { return r.work.UpgradesControlPlane() }

// upgradeControlPlanes has each control plane drain itself: that must come after kubeadm, and with the API server back.
func upgradeControlPlanes(ctx context.Context, r *UpRun) error {
	flags := []string{
		fmt.Sprint("--delete-emptydir-data=", r.DeleteEmptyDirData), fmt.Sprint("--force=", r.Force),
		"--drain-timeout=" + r.DrainTimeout.String(),
		"--skip-phases", "addons", // they come next, held to the plan
	}
	upgrade := func(ctx context.Context, node converge.Node) error {
		verb := "node"
		if r.work.MovesCluster(node) {
			verb = "apply"
		}
		if err := r.run(ctx, node.Node, slices.Concat([]string{"upgrade", verb}, flags)...); err != nil {
			return err
		}
		return r.client.AwaitReady(ctx)
	}
	return r.each(ctx, lists.Filter(r.work.Upgrades, converge.Node.IsControlPlane), 1, r.upgradeTask(upgrade))
}

func (r *UpRun) upgradeTask(do func(context.Context, converge.Node) error) task {
	return task{"the upgrade", "runs " + r.plan.Cluster.KubernetesVersion, do}
}

func (r *UpRun) hasWorkerUpgrades() bool {
	return slices.ContainsFunc(r.work.Upgrades, converge.Node.IsWorker)
}

// upgradeWorkers goes on past a worker that fails, but not once more have been left out of service than may be at a time.
func upgradeWorkers(ctx context.Context, r *UpRun) error {
	limit := r.maxUnavailable()
	var stranded atomic.Int64
	upgrade := func(ctx context.Context, node converge.Node) error {
		if lost := stranded.Load(); lost > int64(limit) {
			return diag.WithFix(fmt.Errorf("it was not begun, since %d workers have failed and are out of service", lost),
				"mend those, and run `kubeadm-vsphere up` again")
		}
		atRest, err := r.upgradeWorker(ctx, node)
		if ctx.Err() != nil {
			return err
		}
		if err != nil && (!atRest || !r.fitForService(ctx, node.Name)) {
			stranded.Add(1)
			return err
		}
		return errors.Join(err, converge.Uncordon(ctx, r.client, r.rc.Gate, node.Name))
	}
	return r.each(ctx, lists.Filter(r.work.Upgrades, converge.Node.IsWorker), limit, r.upgradeTask(upgrade))
}

// upgradeWorker also reports whether the node is at rest. After a lost connection it is not: its command goes on.
func (r *UpRun) upgradeWorker(ctx context.Context, node converge.Node) (atRest bool, _ error) {
	// The checks and the package repository can fail, and should while the node is still in service.
	if err := r.run(ctx, node.Node, "upgrade", "node", "phase", "install-kubeadm"); err != nil {
		return true, err
	}
	r.board.Set(node.Name, "draining")
	options := r.drainOptions()
	options.Progress = statusWriter{r.board, node.Name}
	if err := converge.Drain(ctx, r.client, r.rc.Gate, node.Name, options); err != nil {
		return true, diag.WithFix(err, "see which pods are left with `kubectl get pods,pdb -A -o wide`; --drain-timeout sets the limit")
	}
	err := r.run(ctx, node.Node, "upgrade", "node", "--skip-phases", "drain")
	_, ended := errors.AsType[*remote.CommandError](err)
	return err == nil || ended, err
}

// fitForService reports whether a worker whose upgrade has failed is Ready, and was not touched.
func (r *UpRun) fitForService(ctx context.Context, name string) bool {
	object, err := r.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	return err == nil && kube.Ready(object) && !clusterlock.IsUpgrading(object)
}

// statusWriter shows each line of a drain as its node's status.
type statusWriter struct {
	board *term.Board
	node  string
}

func (w statusWriter) Write(line []byte) (int, error) {
	w.board.Set(w.node, "draining: "+strings.TrimSpace(string(line)))
	return len(line), nil
}
