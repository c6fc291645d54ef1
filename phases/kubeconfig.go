package phases

import (
	"context"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/access"
)

// Kubeconfig makes an administrator's kubeconfig that expires.
func Kubeconfig() Workflow[*KubeconfigRun] {
	return Workflow[*KubeconfigRun]{
		{Name: "connect", Summary: "Connect to the cluster", Required: true, Run: kubeconfigConnect},
		{Name: "issue", Summary: "Have the cluster sign a new key", Run: kubeconfigIssue},
	}
}

// KubeconfigRun is one run of [Kubeconfig]. Close it afterwards.
type KubeconfigRun struct {
	Options
	// TTL is how long the certificate is valid, from ten minutes on.
	TTL time.Duration

	// The run fills in the rest.

	Result   KubeconfigResult
	Findings bootstrap.Findings

	frame
	client *kube.Client
}

// KubeconfigResult holds a private key in plain text: handing it over is what it is for. A dry run leaves it empty.
type KubeconfigResult struct {
	Kubeconfig string `json:"kubeconfig,omitempty"`
	// User is the name in the certificate, and so in the audit log.
	User    string    `json:"user,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

func kubeconfigConnect(ctx context.Context, r *KubeconfigRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	if err := access.CheckTTL(r.TTL); err != nil {
		return err
	}
	r.client, err = rc.AdminCluster(ctx)
	return err
}

func kubeconfigIssue(ctx context.Context, r *KubeconfigRun) error {
	cluster, err := r.rc.Config()
	if err != nil {
		return err
	}
	request := access.Request{Cluster: cluster.Name, User: access.UserName(), TTL: r.TTL}
	defer r.rc.Progress.Working("Waiting for the certificate")()
	issued, err := access.Issue(ctx, r.client, r.rc.Gate, request)
	if err != nil || r.DryRun {
		return err
	}
	r.Result = KubeconfigResult{string(issued.Kubeconfig), request.User, issued.Expires}
	return r.rc.Note(issued.Findings...)
}
