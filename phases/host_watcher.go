package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// WatcherKubeconfig gives the watcher on this control plane a kubeconfig with a new token of its ServiceAccount.
func WatcherKubeconfig() Workflow[*WatcherKubeconfigRun] {
	return Workflow[*WatcherKubeconfigRun]{
		{Name: "write", Summary: "Request a token, and write the watcher's kubeconfig", Required: true, Run: writeWatcherKubeconfig},
	}
}

// WatcherKubeconfigRun is one run of [WatcherKubeconfig]. Close it afterwards.
type WatcherKubeconfigRun struct {
	Options

	// The run fills in the rest.

	Result   WatcherKubeconfigResult
	Findings bootstrap.Findings

	frame
}

// WatcherKubeconfigResult names the file that was written or, in a dry run, would be.
type WatcherKubeconfigResult struct {
	Path string `json:"path"`
}

// writeWatcherKubeconfig takes no lock on the node, since the command that starts the watcher's unit holds it.
func writeWatcherKubeconfig(ctx context.Context, r *WatcherKubeconfigRun) error {
	rc := r.start(r.Options, &r.Findings)
	h, err := rc.OpenNode(ctx, "")
	if err != nil {
		return err
	}
	admin, err := rc.NodeCluster(ctx, run.NodeAccess{})
	if err != nil {
		return err
	}
	r.Result.Path = recovery.Kubeconfig
	return recovery.WriteKubeconfig(ctx, h, admin)
}
