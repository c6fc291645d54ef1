package phases

import (
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/encrypt"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// EncryptionAddKey has this control plane's API server read with a further key.
func EncryptionAddKey() Workflow[*EncryptionRun] {
	add := func(ctx context.Context, r *EncryptionRun) error { return r.node.AddKey(ctx, r.from) }
	return encryptionStep(encrypt.AddKey, "Restart the API server, to read with both keys", add)
}

// EncryptionUseKey has it write with the newer key, once every other API server can read with that.
func EncryptionUseKey() Workflow[*EncryptionRun] {
	use := func(ctx context.Context, r *EncryptionRun) error { return r.node.UseKey(ctx) }
	return encryptionStep(encrypt.UseKey, "Restart the API server, to write with the new key", use)
}

// EncryptionRewrite writes every Secret again, once every API server writes with the newer key.
func EncryptionRewrite() Workflow[*EncryptionRun] {
	rewrite := func(ctx context.Context, r *EncryptionRun) (err error) {
		r.Result.Rewritten, err = r.node.Rewrite(ctx)
		return err
	}
	return encryptionStep(encrypt.Rewrite, "Write every Secret again, and look in etcd", rewrite)
}

// EncryptionRetireKey takes the older key from this control plane's API server, once no Secret in etcd needs it.
func EncryptionRetireKey() Workflow[*EncryptionRun] {
	retire := func(ctx context.Context, r *EncryptionRun) error { return r.node.RetireKey(ctx) }
	return encryptionStep(encrypt.RetireKey, "Restart the API server, with one key", retire)
}

// EncryptionRun is one run of [EncryptionAddKey], [EncryptionUseKey], [EncryptionRewrite] or [EncryptionRetireKey]. Close it afterwards.
type EncryptionRun struct {
	Options
	// From is a copy of another control plane's key file, for EncryptionAddKey. Without it a key is made.
	From string

	// The run fills in the rest.

	Result   EncryptionResult
	Findings bootstrap.Findings

	frame
	from encryption.Keys
	node *encrypt.ControlPlane
}

// EncryptionResult says which keys a control plane has after a step. The first one writes.
type EncryptionResult struct {
	Node    string   `json:"node"`
	Keys    []string `json:"keys"`
	Changed bool     `json:"changed"`
	// Rewritten counts the Secrets that had another key.
	Rewritten int `json:"rewritten,omitempty"`
}

func encryptionStep(action encrypt.Action, summary string, step func(context.Context, *EncryptionRun) error) Workflow[*EncryptionRun] {
	command := "encryption " + string(action)
	identify := func(ctx context.Context, r *EncryptionRun) error { return r.identify(ctx, command) }
	underLock := func(ctx context.Context, r *EncryptionRun) error {
		if err := r.node.LockCluster(ctx, r.node.Client, command); err != nil {
			return err
		}
		err := step(ctx, r)
		r.Result.Keys, r.Result.Changed = lists.Map(r.node.Keys.Names(), encryption.Name.String), r.node.Changed
		return errors.Join(err, r.node.UnlockCluster(ctx, r.node.Client))
	}
	return Workflow[*EncryptionRun]{
		{Name: "identify", Summary: "Find which VM this is, and read its keys", Required: true, Run: identify},
		{Name: string(action), Summary: summary, Run: underLock},
	}
}

func (r *EncryptionRun) identify(ctx context.Context, command string) error {
	rc := r.start(r.Options, &r.Findings)
	if err := r.readFrom(); err != nil {
		return err
	}
	self, err := identifySetup(ctx, rc)
	if err != nil {
		return err
	}
	r.Result = EncryptionResult{Node: self.Name}
	if err := self.CheckPlace(); err != nil {
		return err
	}
	if _, err := rc.LockNode(ctx, command); err != nil {
		return err
	}
	// It does not wait for readiness, which an API server that lacks a key never reaches.
	client, err := rc.NodeCluster(ctx, run.NodeAccess{})
	if err != nil {
		return err
	}
	r.node, err = encrypt.Open(rc.StaticPods(), client)
	return err
}

func (r *EncryptionRun) readFrom() error {
	r.from = nil
	if r.From == "" {
		return nil
	}
	text, err := input.ReadFile(r.From)
	if err != nil {
		return err
	}
	if r.from, err = encryption.Parse(r.From, text); err != nil {
		return diag.Problems{{File: r.From, Message: encryption.ErrForeign.Error(), Fix: "copy it from another control plane again"}}
	}
	return nil
}
