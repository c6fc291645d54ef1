package phases

import (
	"context"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/migrate"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// Migrate puts the external cloud provider into a running cluster. [MigrateNode] follows on every node.
func Migrate() Workflow[*MigrateRun] {
	return Workflow[*MigrateRun]{
		{Name: "plan", Summary: "Decide who each node is", Required: true, Run: migratePlan},
		{Name: "check", Summary: "Check that no Node, address or volume would be lost", Required: true, Run: migrateCheck},
		{Name: "login", Summary: "Try the addons' login once", Run: migrateLogin, When: (*MigrateRun).hasNewLogin},
		{Name: "provider-id", Summary: "Tie each Node to its VM", Run: migrateProviderIDs},
		{Name: "addons", Summary: "Install the Secrets and addons", Run: migrateAddons},
		{Name: "initialize", Summary: "Have the provider give each Node its zone and addresses", Run: migrateInitialize},
		{Name: "kubeadm-config", Summary: "Take the in-tree provider out of kubeadm's configuration", Run: migrateKubeadmConfig},
	}.guarded()
}

// Migration is what [MigrateRun] and [MigrateNodeRun] have in common.
type Migration struct {
	Options
	// Confirm is asked once, before the first change, with the warnings so far. If set, it takes the place of Approve.
	Confirm func(question string, warnings bootstrap.Findings) error

	// The run fills in the rest.

	Findings bootstrap.Findings
	// Changed is false for a run that found everything done. In a dry run it says whether anything would change.
	Changed bool

	frame
	plan   *bootstrap.Plan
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

	request  apply.Request
	accounts []bootstrap.Account
	objects  *kube.Snapshot
	pending  *apply.Difference
	edits    []controlplane.ConfigMapEdit
}

// MigrateResult says what [Migrate] did to a cluster.
type MigrateResult struct {
	Changed bool     `json:"changed"`
	Nodes   []string `json:"nodes"`
}

// Result is what the run has done so far.
func (r *MigrateRun) Result() MigrateResult {
	return MigrateResult{Changed: r.Changed, Nodes: append([]string{}, r.Nodes...)}
}

func (m *Migration) confirm() error {
	question := m.question
	m.question = ""
	if question == "" {
		return nil
	}
	return m.rc.Confirm(question)
}

func (m *Migration) loadPlan(ctx context.Context) (err error) {
	if m.plan, err = m.rc.CheckedPlan(ctx); err != nil {
		return err
	}
	return m.rc.Note(migrate.CheckRelease(m.plan.Cluster)...)
}

func migratePlan(ctx context.Context, r *MigrateRun) (err error) {
	rc := r.startConfirming(r.Options, &r.Findings, r.Confirm)
	rc.Memory.Cluster = rc.Cluster
	if err := rc.CheckKubeconfig(); err != nil {
		return err
	}
	if err := r.loadPlan(ctx); err != nil {
		return err
	}
	if r.accounts, err = rc.Accounts.Addons(r.plan.Cluster); err != nil {
		return err
	}
	r.request, err = addonsRequest(ctx, rc, r.accounts)
	r.request.Adopt = r.Adopt
	return err
}

func migrateCheck(ctx context.Context, r *MigrateRun) (err error) {
	if r.client, err = r.rc.Cluster(ctx); err != nil {
		return err
	}
	if r.objects, err = r.client.Read(ctx, upgrade.Kinds()...); err != nil {
		return err
	}
	if _, err := r.objects.DropLookalikes(ctx); err != nil {
		return err
	}
	if r.plan.Cluster.GitOps && r.objects.Provider() != nil {
		r.request.Addons = nil
	}
	if r.pending, err = compareAddons(ctx, r.rc, r.client, r.request); err != nil {
		return err
	}
	if err := r.rc.Judge(migrate.Check(r.plan, r.objects)); err != nil {
		return err
	}
	if r.edits, err = migrate.ConfigEdits(r.objects); err != nil {
		return err
	}
	waiting, changes := migrate.Waiting(r.objects.Nodes), len(r.pending.Changes())
	if waiting+changes+len(r.edits) > 0 {
		r.question = fmt.Sprintf("Move to the external cloud provider, with %s to initialise and %s to the addons? --dry-run lists every change.",
			term.Count(waiting, "Node"), term.Count(changes, "change"))
	}
	return nil
}

func (r *MigrateRun) hasNewLogin() bool { return r.pending.NewLogins }

func migrateLogin(ctx context.Context, r *MigrateRun) error {
	return tryLogins(ctx, r.rc, r.plan.Cluster, r.accounts)
}

func (r *MigrateRun) cluster() migrate.Cluster {
	return migrate.Cluster{Client: r.client, Gate: r.gate(r.Options), Plan: r.plan, Progress: r.rc.Progress}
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
	if err := r.step(func() (bool, error) { return len(r.pending.Changes()) > 0, r.pending.Make(ctx, r.gate(r.Options)) }); err != nil {
		return err
	}
	return r.step(func() (bool, error) { return r.cluster().TolerateInCoreDNS(ctx) })
}

func migrateInitialize(ctx context.Context, r *MigrateRun) error {
	if err := r.rc.Judge(r.cluster().AwaitVolumes(ctx, r.objects)); err != nil {
		return err
	}
	err := r.step(func() (bool, error) {
		changed, findings, err := r.cluster().HandOver(ctx, r.objects.Nodes)
		return changed, r.rc.Judge(findings, err)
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
		if err := r.step(func() (bool, error) { return true, edit.Write(ctx, r.client, r.gate(r.Options)) }); err != nil {
			return err
		}
	}
	return nil
}
