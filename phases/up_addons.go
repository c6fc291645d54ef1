package phases

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// addonWork is the part of the plan that is apply's.
type addonWork struct {
	changes []Change
	// bookkeeping holds the subjects of those that only keep this tool's records.
	bookkeeping []string
	// fencing holds the fencing accounts, new or not.
	fencing   []bootstrap.Account
	newLogins newLogins
}

func (r *UpRun) planAddons(ctx context.Context) (err error) {
	r.addons = addonWork{}
	if r.Objects != "" {
		difference, err := apply.CompareDump(ctx, r.objects, r.plan, r.bundle.Objects)
		if err != nil {
			return err
		}
		r.addons.changes = lists.Map(difference.Changes(), addonChange)
		return r.rc.Note(difference.Findings...)
	}
	if r.accounts, err = r.rc.Accounts.Addons(r.plan.Cluster); err != nil {
		return err
	}
	if r.addons.fencing, err = r.fencingAccounts(r.rc, r.plan.Cluster, r.accounts); err != nil {
		return err
	}
	if r.client == nil {
		return r.planFirstAddons()
	}
	request, err := r.addonsRequest(ctx)
	if err != nil {
		return err
	}
	request.Live = r.objects
	// By their turn the control planes are upgraded.
	upgrading := r.work.UpgradesControlPlane()
	if upgrading {
		request.IgnoreChecks = append(slices.Clip(request.IgnoreChecks), checks.VersionSkew.ID)
	}
	difference, err := apply.Compare(ctx, r.client, request)
	if err != nil {
		return err
	}
	r.addons.changes = lists.Map(difference.Changes(), addonChange)
	r.addons.newLogins = changedLogins(difference, r.accounts, r.addons.fencing)
	for _, change := range difference.Changes() {
		if change.Bookkeeping {
			r.addons.bookkeeping = append(r.addons.bookkeeping, change.Subject)
		}
	}
	settled := func(f bootstrap.Finding) bool {
		return upgrading && f.Check == checks.VersionSkew.ID || r.isOfOldNode(f)
	}
	return r.rc.Note(slices.DeleteFunc(difference.Findings, settled)...)
}

// planFirstAddons lists what init installs. With gitOps too it does so once, since no agent can run before the cloud provider.
func (r *UpRun) planFirstAddons() error {
	secrets, err := addons.Secrets(r.plan.Cluster, r.accounts)
	if err != nil {
		return err
	}
	ids := lists.Map(r.bundle.Objects, (*manifest.Object).ID)
	for _, secret := range secrets {
		ids = append(ids, manifest.ID{Kind: "Secret", Namespace: secret.Namespace, Name: secret.Name})
	}
	create := func(id manifest.ID) Change {
		return addonChange(apply.Change{Action: apply.Create, Subject: id.String()})
	}
	r.addons.changes, r.addons.newLogins = lists.Map(ids, create), newLogins{r.accounts, r.addons.fencing}
	if r.addons.fencing != nil {
		r.addons.changes = append(r.addons.changes, addonChange(apply.FirstFencingChange()))
	}
	return nil
}

func addonChange(change apply.Change) Change {
	if change.Node != "" {
		return Change{Area: converge.AreaNode, Action: converge.Update, Subject: change.Node, Diff: change.Diff}
	}
	return Change{Area: converge.AreaAddon, Action: string(change.Action), Subject: change.Subject, Diff: change.Diff}
}

func (r *UpRun) addonsRequest(ctx context.Context) (apply.Request, error) {
	request, err := addonsRequest(ctx, r.rc, r.accounts)
	request.RefuseInTree, request.Adopt, request.Fencing = true, r.Adopt, r.addons.fencing
	if r.plan.Cluster.GitOps {
		request.Addons = nil
	}
	if r.rc.ReadsVCenter() {
		request.FindVMs = r.rc.FindVMs
	}
	return request, err
}

func (r *UpRun) hasAddons() bool { return len(r.addons.changes) > 0 }

// updateAddons compares anew, since the work so far has changed the cluster, and makes no change that the plan did not show.
func updateAddons(ctx context.Context, r *UpRun) error {
	request, err := r.addonsRequest(ctx)
	if err != nil {
		return err
	}
	difference, err := apply.Compare(ctx, r.client, request)
	if err != nil {
		return err
	}
	if unplanned := lists.Filter(difference.Changes(), r.isUnplanned); len(unplanned) > 0 {
		return diag.WithFix(
			fmt.Errorf("the cluster has changed since the plan, which did not show this: %s", term.List(lists.Map(unplanned, apply.Change.String))),
			"run `kubeadm-vsphere up` again, which shows a new plan")
	}
	r.restartedAddons = lists.Union(r.restartedAddons, difference.Restarted...)
	return difference.Make(ctx, r.rc.Gate)
}

// noteRestartedAddons names those whose new pods are not seen to run by the end. A cluster works for a while without them.
func (r *UpRun) noteRestartedAddons(ctx context.Context) {
	if len(r.restartedAddons) == 0 {
		return
	}
	awaited := slices.Clone(r.restartedAddons)
	if objects, err := r.client.Read(ctx, kube.DaemonSets, kube.Deployments); err == nil {
		for _, workload := range objects.Workloads() {
			awaited = slices.DeleteFunc(awaited, func(name string) bool { return workload.RolledOut && name == workload.String() })
		}
	}
	if len(awaited) > 0 {
		r.outcome.Add(checks.NotChecked.Finding("addons", "the new pods of "+term.List(awaited)+" were not waited for",
			"run `kubeadm-vsphere status` in a minute to see that they work"))
	}
}

func (r *UpRun) isUnplanned(change apply.Change) bool {
	switch {
	case r.work.Init != nil, change.Bookkeeping:
		return false
	case change.Node != "" && slices.ContainsFunc(r.work.Joins, func(n converge.Node) bool { return n.Name == change.Node }):
		return false
	}
	subject := addonChange(change).Subject
	return !slices.ContainsFunc(r.addons.changes, func(planned Change) bool { return planned.Subject == subject })
}
