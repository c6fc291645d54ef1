package phases

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
)

// Apply brings a running cluster up to date with cluster.yaml.
func Apply() Workflow[*ApplyRun] {
	return Workflow[*ApplyRun]{
		{Name: "load", Summary: "Read cluster.yaml and the kubeconfig", Required: true, Run: applyLoad},
		{Name: "build", Summary: "Work out what the cluster should hold", Required: true, Run: applyBuild},
		{Name: "compare", Summary: "Compare the cluster with that", Required: true, Run: applyCompare},
		{Name: "login", Summary: "Try a new login once, before the addons get it", Run: applyLogin, When: (*ApplyRun).hasNewLogin},
		{Name: "write", Summary: "Make the changes", Run: applyWrite},
	}.guarded()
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
	// Confirm, if set, is shown the changes before any is made, also in a dry run. Its error stops the run.
	Confirm func([]ClusterChange) error

	// The run fills in the rest.

	Findings bootstrap.Findings
	Changes  []ClusterChange
	// Changed says that the changes were made.
	Changed bool

	frame
	cluster    *bootstrap.Cluster
	accounts   []bootstrap.Account
	request    apply.Request
	difference *apply.Difference
}

// ApplyResult says what [Apply] did to a cluster, or would do.
type ApplyResult struct {
	Changed bool            `json:"changed"`
	Changes []ClusterChange `json:"changes"`
}

// ClusterChange is one thing that [Apply] does to a cluster. It shows no password.
type ClusterChange struct {
	// Action is create, update, adopt, replace, delete or restart.
	Action  string `json:"action"`
	Subject string `json:"subject"`
	Diff    string `json:"diff,omitempty"`
}

// Result is nil until the cluster has been compared.
func (r *ApplyRun) Result() *ApplyResult {
	if r.difference == nil {
		return nil
	}
	return &ApplyResult{Changed: r.Changed, Changes: append([]ClusterChange{}, r.Changes...)}
}

func applyLoad(_ context.Context, r *ApplyRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	rc.Memory.Cluster = rc.Cluster
	r.cluster, err = rc.Config()
	switch {
	case err != nil:
		return err
	case r.Adopt && r.SecretsOnly:
		return diag.Inputf("--adopt installs the addons, and --secrets-only leaves them alone; give one of the two")
	case r.Adopt && r.cluster.GitOps:
		return diag.Inputf("--adopt installs the addons, and with gitOps they belong to git; adopt first, then set gitOps")
	}
	return rc.CheckKubeconfig()
}

func applyBuild(ctx context.Context, r *ApplyRun) (err error) {
	if err := r.findAccounts(); err != nil {
		return err
	}
	fencing, err := r.fencingAccounts(r.rc, r.cluster, r.accounts)
	if err != nil {
		return err
	}
	if r.SecretsOnly {
		r.request, err = secretsRequest(r.rc, &bootstrap.Plan{Cluster: r.cluster}, r.accounts)
		r.request.LoginsOnly, r.request.Fencing = true, fencing
		return err
	}
	if r.Bundle != "" {
		// Unlike a node, apply has the whole plan to answer for, and judges a bundle's again.
		_, findings, err := r.rc.CheckPlan(ctx)
		if err := r.rc.Judge(findings, err); err != nil {
			return err
		}
	}
	if r.request, err = addonsRequest(ctx, r.rc, r.accounts); err != nil {
		return err
	}
	r.request.RefuseInTree, r.request.Adopt, r.request.Fencing = true, r.Adopt, fencing
	if r.cluster.GitOps {
		r.request.Addons = nil
	}
	if r.rc.ReadsVCenter() {
		r.request.FindVMs = r.rc.FindVMs
	}
	return nil
}

func (r *ApplyRun) findAccounts() (err error) {
	if r.SecretsFile != "" || r.SecretsOnly || r.rc.ReadsVCenter() {
		r.accounts, err = addonAccounts(r.rc, r.cluster, r.SecretsFile)
		return err
	}
	// Who applies a bundle need not know the password, and is not asked for it.
	silent := credentials.Resolver{Given: r.Accounts}
	if r.accounts, err = silent.Addons(r.cluster); err == nil {
		return nil
	}
	if problems, ok := errors.AsType[diag.Problems](err); ok {
		problems[0].Fix = ""
		err = problems[:1]
	}
	return r.rc.Note(checks.NotChecked.Finding("Secrets", "are left as they are: "+err.Error(), "to update them too, pass --secrets FILE"))
}

func applyCompare(ctx context.Context, r *ApplyRun) error {
	client, err := r.rc.Cluster(ctx)
	if err != nil {
		return err
	}
	if r.difference, err = compareAddons(ctx, r.rc, client, r.request); err != nil {
		return err
	}
	if err := r.notePending(ctx, client); err != nil {
		return err
	}
	r.Changes = nil
	for _, change := range r.difference.Changes() {
		r.Changes = append(r.Changes, ClusterChange{Action: string(change.Action), Subject: change.Subject, Diff: change.Diff})
	}
	if len(r.Changes) > 0 {
		r.rc.Preview(describeChanges(r.Changes))
	}
	return nil
}

// notePending says what apply leaves undone, so that it never passes for all of cluster.yaml.
func (r *ApplyRun) notePending(ctx context.Context, client *kube.Client) error {
	if r.SecretsOnly {
		return nil
	}
	rendered, err := r.rc.OptionalBundle(ctx)
	if err != nil || rendered == nil {
		return err
	}
	objects, err := client.ReadSystem(ctx)
	if err != nil {
		return err
	}
	return r.rc.Note(pendingFindings(ctx, objects, func() (applied.ControlPlane, error) { return wantedOf(rendered.Templates) })...)
}

func describeChanges(changes []ClusterChange) string {
	var text strings.Builder
	for _, change := range changes {
		fmt.Fprintf(&text, "%-7s %s\n", change.Action, term.Line(change.Subject))
		for line := range strings.Lines(change.Diff) {
			text.WriteString("        " + line)
		}
	}
	return text.String()
}

func (r *ApplyRun) hasNewLogin() bool { return r.difference.NewLogins || r.difference.NewFencingLogin }

func applyLogin(ctx context.Context, r *ApplyRun) error {
	return changedLogins(r.difference, r.accounts, r.request.Fencing).try(ctx, r.rc, r.request.Plan)
}

func applyWrite(ctx context.Context, r *ApplyRun) (err error) {
	gate := r.gate(r.Options)
	switch {
	case len(r.Changes) == 0:
	case r.Confirm != nil:
		err = r.Confirm(r.Changes)
	default:
		err = r.rc.Confirm("Make " + term.Count(len(r.Changes), "change") + "?")
	}
	if err != nil {
		return err
	}
	if r.Confirm != nil || r.Events != nil {
		gate.Report = nil // the changes have been shown
	}
	err = r.difference.Make(ctx, gate)
	r.Changed = err == nil && len(r.Changes) > 0 && !r.DryRun
	if !r.Changed || len(r.difference.Restarted) == 0 {
		return err
	}
	return r.rc.Note(checks.NotChecked.Finding("addons",
		"the new pods of "+term.List(r.difference.Restarted)+" were not waited for; until one leads, new nodes or volume changes wait",
		"run `kubeadm-vsphere doctor` in a minute to see that they work"))
}
