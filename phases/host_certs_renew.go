package phases

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/renew"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
)

// HostCertsRenew renews the certificates of the machine that it runs on, also once they have expired.
func HostCertsRenew() Workflow[*HostCertsRenewRun] {
	chosen := func(r *HostCertsRenewRun) bool { return len(r.Result.Renewed) > 0 }
	return Workflow[*HostCertsRenewRun]{
		{Name: "inspect", Summary: "Find which VM this is, and which certificates are due", Required: true, Run: inspectRenewal},
		{Name: "renew", Summary: "Renew them, restart what uses them, and read them back", Run: renewOwnCertificates, When: chosen},
	}.guarded()
}

// HostCertsRenewRun is one run of [HostCertsRenew]. Close it afterwards.
type HostCertsRenewRun struct {
	Options
	// All renews a control plane's certificates also if none is due.
	All bool
	// KubeletCertificate is a file with what [HostCertsSign] has made for this worker.
	KubeletCertificate string

	// The run fills in the rest.

	Result   HostCertsRenewResult
	Findings bootstrap.Findings

	frame
	renewal *renew.Renewal
}

// HostCertsRenewResult names the certificates that were renewed or, in a dry run, would be.
type HostCertsRenewResult struct {
	Node    string   `json:"node"`
	Renewed []string `json:"renewed"`
	// Waiting says that etcd has no quorum yet. Another run, after those on the other control planes, proves this one.
	Waiting bool `json:"waiting"`
}

func inspectRenewal(ctx context.Context, r *HostCertsRenewRun) error {
	rc := r.start(r.Options, &r.Findings)
	self, err := identifyMember(ctx, rc)
	if err != nil {
		return err
	}
	plan, _ := rc.Plan(ctx) // the node was found in it
	rendered, err := rc.Bundle(ctx)
	if err != nil {
		return err
	}
	isPeer := func(n bootstrap.Node) bool { return n.IsControlPlane() && n.Name != self.Name }
	r.renewal = &renew.Renewal{
		Local: self, Pods: rc.StaticPods(), Kubelet: rc.Trial().Service,
		All: r.All, HasPeers: slices.ContainsFunc(slices.Concat(plan.Nodes, plan.LeftOut), isPeer),
	}
	if r.renewal.Settings, err = certs.SettingsOf(rendered.Templates.ClusterConfiguration); err != nil {
		return err
	}
	if r.KubeletCertificate != "" {
		if r.renewal.Signed, err = input.ReadFile(r.KubeletCertificate); err != nil {
			return err
		}
	}
	if _, err := rc.LockNode(ctx, "host certs renew"); err != nil {
		return err
	}
	chosen, findings := r.renewal.Inspect()
	r.Result = HostCertsRenewResult{Node: self.Name, Renewed: append([]string{}, certs.Names(chosen)...)}
	return rc.Note(findings...)
}

func renewOwnCertificates(ctx context.Context, r *HostCertsRenewRun) (err error) {
	question := fmt.Sprintf("Renew %s of %s, and restart what uses them?", term.Count(len(r.Result.Renewed), "certificate"), r.Result.Node)
	if err := r.rc.Confirm(question); err != nil {
		return err
	}
	if r.Result.Waiting, err = r.renewal.Run(ctx); err != nil || r.Result.Waiting {
		return err
	}
	// These read their kubeconfig only as they start.
	for _, name := range []string{wellknown.AgentUnit, recovery.WatchUnit} {
		if unit, _ := r.renewal.Host.Unit(ctx, name, "ActiveState"); unit["ActiveState"] == "active" {
			err = errors.Join(err, r.renewal.Host.Systemctl(ctx, "try-restart", "--no-block", name))
		}
	}
	return err
}
