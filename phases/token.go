package phases

import (
	"context"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Token makes a bootstrap token, and the command that adds a VM to the cluster with it.
func Token() Workflow[*TokenRun] {
	forControlPlane := func(r *TokenRun) bool { return r.ControlPlane }
	return Workflow[*TokenRun]{
		{Name: "connect", Summary: "Connect to the cluster", Required: true, Run: tokenConnect},
		{Name: "upload-certs", Summary: "Put the cluster's keys into it, encrypted", Run: tokenUploadCertificates, When: forControlPlane},
		{Name: "token", Summary: "Make the token", Run: tokenCreate},
	}.guarded()
}

// TokenRun is one run of [Token]. Close it afterwards.
type TokenRun struct {
	Options
	// ControlPlane asks for the command of a further control plane. The run must then be on one.
	ControlPlane bool
	// TTL is how long the token is valid. Zero means for ever.
	TTL time.Duration

	// The run fills in the rest.

	Result   TokenResult
	Findings bootstrap.Findings

	frame
	host   *host.Host
	client *kube.Client
	key    bootstrap.Secret
}

// TokenResult holds secrets in plain text: handing them over is what it is for. A dry run leaves it empty.
type TokenResult struct {
	Command        string    `json:"command,omitempty"`
	Endpoint       string    `json:"endpoint,omitempty"`
	Token          string    `json:"token,omitempty"`
	CACertHashes   []string  `json:"caCertHashes,omitempty"`
	CertificateKey string    `json:"certificateKey,omitempty"`
	Expires        time.Time `json:"expires,omitzero"`
}

func tokenConnect(ctx context.Context, r *TokenRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	switch {
	case r.TTL < 0:
		return diag.Inputf("--ttl %s is negative", r.TTL)
	case !r.ControlPlane:
		r.client, err = rc.Cluster(ctx)
		return err
	// The keys are this node's, so the token must be its cluster's, whatever kubectl points at.
	case r.Kubeconfig != "" && r.Kubeconfig != host.AdminKubeconfig, r.KubeContext != "", r.RESTConfig != nil:
		return diag.Inputf("--control-plane uses this node's %s; leave out --kubeconfig and --context", host.AdminKubeconfig)
	}
	if r.host, err = rc.Host(ctx, ""); err != nil {
		return err
	}
	if err := jointoken.NeedKeys(r.host, r.Bundle != ""); err != nil {
		return err
	}
	if r.host, err = rc.OpenNode(ctx, ""); err != nil {
		return err
	}
	r.client, err = rc.NodeClusterAs(ctx, host.AdminKubeconfig)
	return err
}

func tokenUploadCertificates(ctx context.Context, r *TokenRun) (err error) {
	if _, err := r.rc.LockNode(ctx, "token --control-plane"); err != nil {
		return err
	}
	initYAML, err := r.initYAML(ctx)
	if err != nil {
		return err
	}
	if r.key, err = jointoken.UploadCertificates(ctx, r.host, initYAML); err != nil {
		return err
	}
	return encryption.HandOver(ctx, r.host, r.client, r.key)
}

// initYAML prefers the node's own, which describes it as it runs. A control plane that others have set up has none.
func (r *TokenRun) initYAML(ctx context.Context) ([]byte, error) {
	if r.host.Exists(host.InitConfig) {
		return r.host.ReadText(host.InitConfig)
	}
	local, err := r.rc.Identify(ctx, "")
	if err != nil {
		return nil, err
	}
	return local.Files[templates.InitFile], nil
}

func tokenCreate(ctx context.Context, r *TokenRun) error {
	var expires time.Time
	if r.TTL > 0 {
		expires = time.Now().Add(r.TTL).UTC().Truncate(time.Second)
	}
	issued, err := jointoken.Create(ctx, r.client, r.rc.Gate, expires)
	if err != nil || r.DryRun {
		return err
	}
	issued.CertificateKey = r.key
	r.Result = TokenResult{issued.Command(), issued.Endpoint, issued.Token.Reveal(), issued.CACertHashes, r.key.Reveal(), expires}
	return nil
}
