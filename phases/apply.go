package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/roster"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/survey"
)

// Apply brings a running cluster up to date with cluster.yaml.
func Apply() Workflow[*ApplyRun] {
	return Workflow[*ApplyRun]{
		{Name: "load", Summary: "Read cluster.yaml and the kubeconfig", Required: true, Run: applyLoad},
		{Name: "build", Summary: "Work out what the cluster should hold", Required: true, Run: applyBuild},
		{Name: "compare", Summary: "Compare the cluster with that", Required: true, Run: applyCompare},
		{Name: "login", Summary: "Try a new login once, before the addons get it", Run: applyLogin},
		{Name: "write", Summary: "Make the changes", Run: applyWrite},
	}
}

// ApplyRun is one run of [Apply].
type ApplyRun struct {
	Options
	// SecretsFile holds the addons' accounts as `secrets` prints them. Without it they come from cluster.yaml and the environment.
	SecretsFile string
	// SecretsOnly writes the logins and nothing else. It does not look at the VMs.
	SecretsOnly bool
	// Adopt takes over a cloud provider or CSI driver that was installed by other means.
	Adopt bool
	// Confirm, if set, is shown the changes before any is made. Its error stops the run.
	Confirm func([]ClusterChange) error

	// The run fills in the rest.

	Findings bootstrap.Findings
	Changes  []ClusterChange
	// Changed says that the changes were made.
	Changed bool

	survey     *survey.Source
	cluster    *bootstrap.Cluster
	bundle     *bundle.Bundle
	accounts   []bootstrap.Account
	client     *kube.Client
	request    apply.Request
	difference *apply.Difference
}

// ClusterChange is one thing that [Apply] does to a cluster. It shows no password.
type ClusterChange struct {
	// Action is create, update, adopt, replace, delete or restart.
	Action  string `json:"action"`
	Subject string `json:"subject"`
	Diff    string `json:"diff,omitempty"`
}

func applyLoad(_ context.Context, r *ApplyRun) (err error) {
	r.survey = r.source()
	if r.cluster, err = r.survey.Cluster(); err != nil {
		return err
	}
	switch {
	case r.Adopt && r.SecretsOnly:
		return input.Errorf("--adopt installs the addons, and --secrets-only leaves them alone; give one of the two")
	case r.Adopt && r.cluster.GitOps:
		return input.Errorf("--adopt installs the addons, and with gitOps they belong to git; adopt first, then set gitOps")
	case r.Bundle != "":
		if r.bundle, err = bundle.Open(r.Bundle); err != nil {
			return err
		}
	}
	r.request = apply.Request{
		Plan: &bootstrap.Plan{Cluster: r.cluster}, LoginsOnly: r.SecretsOnly, RefuseInTree: true, Adopt: r.Adopt,
		IgnoreChecks: r.ignored(), Progress: r.progress(),
	}
	r.client, err = kube.Connect(r.Kubeconfig)
	return err
}

func applyBuild(ctx context.Context, r *ApplyRun) (err error) {
	if err := r.findAccounts(); err != nil {
		return err
	}
	if r.accounts != nil {
		if r.request.Secrets, err = addons.Secrets(r.cluster, r.accounts); err != nil {
			return err
		}
	}
	if r.SecretsOnly {
		return nil
	}

	topology, err := r.survey.Discover(ctx, r.cluster)
	if err != nil {
		return err
	}
	plan, findings := r.survey.Check(r.cluster, topology)
	if err := r.note(findings...); err != nil {
		return err
	}
	r.request.Plan, r.request.Nodes = plan, true
	if r.readsVCenter() {
		r.request.FindVMs = r.findVMs
	}
	built, err := r.buildAddons(plan)
	if err != nil {
		return err
	}
	if !r.cluster.GitOps {
		r.request.Addons = built.YAML
	}
	return r.note(built.Findings...)
}

// buildAddons makes no node files, and so no list of the nodes that may join, for a release too old to have them.
func (r *ApplyRun) buildAddons(plan *bootstrap.Plan) (_ *addons.Result, err error) {
	if r.bundle == nil && plan.Cluster.Minor() < release.OldestRendered {
		return addons.Build(plan)
	}
	if r.bundle == nil {
		if r.bundle, err = bundle.Build(plan); err != nil {
			return nil, err
		}
	}
	r.request.Roster = roster.New(plan, r.bundle.Templates.Pools)
	return &addons.Result{YAML: r.bundle.Addons(), Findings: r.bundle.Findings}, nil
}

func (r *ApplyRun) readsVCenter() bool { return r.Bundle == "" && r.Topology == "" }

func (r *ApplyRun) findVMs(ctx context.Context, uuids ...string) (*bootstrap.Topology, error) {
	sessions, err := r.survey.Open(ctx, r.cluster)
	if err != nil {
		return nil, err
	}
	defer sessions.Close()
	return sessions.Find(ctx, uuids...)
}

func applyCompare(ctx context.Context, r *ApplyRun) (err error) {
	if err := identity.CheckCluster(ctx, r.client, r.request.Plan, ""); err != nil {
		return err
	}
	if r.difference, err = apply.Compare(ctx, r.client, r.request); err != nil {
		return err
	}
	for _, change := range r.difference.Changes() {
		r.Changes = append(r.Changes, ClusterChange{Action: string(change.Action), Subject: change.Subject, Diff: change.Diff})
	}
	return r.note(r.difference.Findings...)
}

func applyWrite(ctx context.Context, r *ApplyRun) error {
	if r.Confirm != nil && len(r.Changes) > 0 {
		if err := r.Confirm(r.Changes); err != nil {
			return err
		}
	}
	gate := r.gate()
	if r.Confirm != nil {
		gate.Report = nil // they have been shown
	}
	err := r.difference.Make(ctx, gate)
	r.Changed = err == nil && len(r.Changes) > 0 && !r.DryRun
	return err
}

func (r *ApplyRun) note(findings ...bootstrap.Finding) error {
	r.Findings = append(r.Findings, findings...).Ignore(r.ignored())
	return r.Findings.Err()
}
