package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/join"
)

// HostPull gets the images of kubeadm's that this node will run, so that its join need not wait for them.
func HostPull() Workflow[*HostPullRun] {
	return Workflow[*HostPullRun]{
		{Name: "identify", Summary: "Find which VM this is", Required: true, Run: identifyForPull},
		{Name: "pull", Summary: "Pull kubeadm's images", Run: pullImages, When: func(r *HostPullRun) bool { return r.setup.MayPull() }},
	}
}

// HostPullRun is one run of [HostPull]. Close it afterwards.
type HostPullRun struct {
	Options

	// The run fills in the rest.

	Result   HostPullResult
	Findings bootstrap.Findings

	frame
	setup *join.NodeSetup
}

// HostPullResult lists the images that the node now has or, in a dry run, needs.
type HostPullResult struct {
	Node   string   `json:"node"`
	Images []string `json:"images"`
}

func identifyForPull(ctx context.Context, r *HostPullRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	if r.setup, err = identifySetup(ctx, rc); err != nil {
		return err
	}
	r.Result = HostPullResult{Node: r.setup.Name, Images: []string{}}
	if err := r.setup.CheckPlace(); err != nil {
		return err
	}
	r.setup.Action = join.Join
	_, err = rc.LockNode(ctx, "host pull")
	return err
}

func pullImages(ctx context.Context, r *HostPullRun) error {
	rendered, err := r.rc.Bundle(ctx)
	if err != nil {
		return err
	}
	images, findings, err := rendered.KubeadmImagesOf(ctx, r.setup.Cluster, r.setup.Node)
	if err := r.rc.Judge(findings, err); err != nil {
		return err
	}
	runtime, err := r.setup.Runtime()
	if err != nil {
		return err
	}
	if err := r.setup.Pull(ctx, runtime, images); err != nil {
		return err
	}
	r.Result.Images = images
	return nil
}
