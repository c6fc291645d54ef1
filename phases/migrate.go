package phases

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/migrate"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/roster"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/survey"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/upgrade"
)

// Migrate puts the external cloud provider into a running cluster. [MigrateNode] follows on every node.
func Migrate() Workflow[*MigrateRun] {
	return Workflow[*MigrateRun]{
		{Name: "plan", Summary: "Decide who each node is", Required: true, Run: migratePlan},
		{Name: "check", Summary: "Check that no Node, address or volume would be lost", Required: true, Run: migrateCheck},
		{Name: "login", Summary: "Try the addons' login once", Run: migrateLogin},
		{Name: "provider-id", Summary: "Tie each Node to its VM", Run: migrateProviderIDs},
		{Name: "addons", Summary: "Install the Secrets and addons", Run: migrateAddons},
		{Name: "initialize", Summary: "Have the provider give each Node its zone and addresses", Run: migrateInitialize},
		{Name: "kubeadm-config", Summary: "Take the in-tree provider out of kubeadm's configuration", Run: migrateKubeadmConfig},
	}
}

// Migration is what [MigrateRun] and [MigrateNodeRun] have in common.
type Migration struct {
	Options
	// Confirm is asked once, before the first change, with the warnings so far. Nil means yes.
	Confirm func(question string, warnings bootstrap.Findings) error

	// The run fills in the rest.

	Findings bootstrap.Findings
	// Changed is false for a run that found everything done. In a dry run it says whether anything would change.
	Changed bool

	survey *survey.Source
	plan   *bootstrap.Plan
	// bundle is nil for a release too old to have one.
	bundle *bundle.Bundle
	client *kube.Client
	// question is empty if there is nothing to confirm, or no longer.
	question string
}

// MigrateRun is one run of [Migrate].
type MigrateRun struct {
	Migration
	// Adopt replaces a cloud provider or CSI driver that was installed by other means.
	Adopt bool
	// Nodes lists the cluster's Nodes, control planes first, once all have been initialised.
	Nodes []string

	addons   []byte
	accounts []bootstrap.Account
	objects  *kube.Snapshot
	pending  *apply.Difference
	edits    []upgrade.ConfigMapEdit
}

func (m *Migration) note(findings ...bootstrap.Finding) error {
	m.Findings = append(m.Findings, bootstrap.Findings(findings).Ignore(m.ignored())...)
	return m.Findings.Err()
}

func (m *Migration) confirm() error {
	question := m.question
	if m.question = ""; question == "" || m.Confirm == nil {
		return nil
	}
	return m.Confirm(question, m.Findings)
}

// load does not judge a bundle's plan again: render has, with whatever checks its user chose to ignore.
func (m *Migration) load(ctx context.Context) (err error) {
	if m.survey = m.source(); m.Bundle != "" {
		if m.bundle, err = bundle.Open(m.Bundle); err == nil {
			m.plan, _, err = m.survey.Plan(ctx)
		}
		return err
	}
	var findings bootstrap.Findings
	if m.plan, findings, err = m.survey.Plan(ctx); err != nil {
		return err
	}
	findings = slices.DeleteFunc(findings, func(f bootstrap.Finding) bool { return f.Severity == bootstrap.SeverityInfo })
	if err := m.note(append(findings, migrate.CheckRelease(m.plan.Cluster)...)...); err != nil || m.plan.Cluster.Minor() < release.OldestRendered {
		return err
	}
	if m.bundle, err = bundle.Build(m.plan); err != nil {
		return err
	}
	return m.note(m.bundle.Findings...)
}

func migratePlan(ctx context.Context, r *MigrateRun) (err error) {
	if r.client, err = kube.Connect(r.Kubeconfig); err != nil {
		return err
	}
	if err := r.load(ctx); err != nil {
		return err
	}
	if r.bundle != nil {
		r.addons = r.bundle.Addons()
		return nil
	}
	built, err := addons.Build(r.plan)
	if err != nil {
		return err
	}
	r.addons = built.YAML
	return r.note(built.Findings...)
}

func migrateCheck(ctx context.Context, r *MigrateRun) (err error) {
	if r.objects, err = r.client.Read(ctx, upgrade.Kinds()...); err != nil {
		return err
	}
	if err := identity.CheckCluster(ctx, r.client, r.plan, ""); err != nil {
		return err
	}
	if err := r.compareAddons(ctx); err != nil {
		return err
	}
	findings, err := migrate.Check(r.plan, r.objects)
	if err != nil {
		return err
	}
	if err := r.note(findings...); err != nil {
		return err
	}
	if r.edits, err = migrate.ConfigEdits(r.objects); err != nil {
		return err
	}
	if waiting := migrate.Waiting(r.objects.Nodes); waiting+len(r.edits)+len(r.pending.Changes()) > 0 {
		r.question = fmt.Sprintf("Move cluster %s at %s to the external cloud provider, with %s to initialise and %s to the addons? --dry-run lists every change.",
			r.plan.Cluster.Name, r.client.Config.Host, term.Count(waiting, "Node"), term.Count(len(r.pending.Changes()), "change"))
	}
	return nil
}

func (r *MigrateRun) compareAddons(ctx context.Context) (err error) {
	request := apply.Request{Plan: r.plan, Addons: r.addons, Nodes: true, Adopt: r.Adopt, IgnoreChecks: r.ignored(), Progress: r.progress()}
	if r.plan.Cluster.GitOps && r.objects.Provider() != nil {
		request.Addons = nil
	}
	if r.bundle != nil {
		request.Roster = roster.New(r.plan, r.bundle.Templates.Pools)
	}
	if r.accounts, err = r.survey.Accounts.Addons(r.plan.Cluster); err != nil {
		return err
	}
	if request.Secrets, err = addons.Secrets(r.plan.Cluster, r.accounts); err != nil {
		return err
	}
	if r.pending, err = apply.Compare(ctx, r.client, request); err != nil {
		return err
	}
	return r.note(r.pending.Findings...)
}

func migrateLogin(ctx context.Context, r *MigrateRun) error {
	login := &ApplyRun{Options: r.Options, Findings: r.Findings, cluster: r.plan.Cluster, bundle: r.bundle, accounts: r.accounts, difference: r.pending}
	err := applyLogin(ctx, login)
	r.Findings = login.Findings
	return err
}

func (r *MigrateRun) cluster() migrate.Cluster {
	return migrate.Cluster{Client: r.client, Gate: r.gate(), Plan: r.plan, Progress: r.progress()}
}

// step asks for confirmation if that is still due, takes a step, and notes whether it changed anything.
func (r *MigrateRun) step(take func() (changed bool, err error)) error {
	if err := r.confirm(); err != nil {
		return err
	}
	changed, err := take()
	r.Changed = r.Changed || changed
	return err
}

func migrateProviderIDs(ctx context.Context, r *MigrateRun) error {
	return r.step(func() (bool, error) { return r.cluster().SetProviderIDs(ctx, r.objects.Nodes) })
}

func migrateAddons(ctx context.Context, r *MigrateRun) error {
	if err := r.step(func() (bool, error) { return len(r.pending.Changes()) > 0, r.pending.Make(ctx, r.gate()) }); err != nil {
		return err
	}
	return r.step(func() (bool, error) { return r.cluster().TolerateInCoreDNS(ctx) })
}

func migrateInitialize(ctx context.Context, r *MigrateRun) error {
	unserved, err := r.cluster().AwaitVolumes(ctx, r.objects)
	if err != nil {
		return err
	}
	if err := r.note(unserved...); err != nil {
		return err
	}
	err = r.step(func() (bool, error) {
		changed, findings, err := r.cluster().HandOver(ctx, r.objects.Nodes)
		if err != nil {
			return changed, err
		}
		r.Findings = append(r.Findings, findings...)
		return changed, r.Findings.Err()
	})
	if err != nil {
		return err
	}
	for _, planned := range r.plan.Nodes {
		if r.objects.Node(planned.Name) != nil {
			r.Nodes = append(r.Nodes, planned.Name)
		}
	}
	return nil
}

func migrateKubeadmConfig(ctx context.Context, r *MigrateRun) error {
	for _, edit := range r.edits {
		if err := r.step(func() (bool, error) { return true, edit.Write(ctx, r.client, r.gate()) }); err != nil {
			return err
		}
	}
	return nil
}
