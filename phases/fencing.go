package phases

import (
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// The steps by which up and apply deliver the fencing login.

// fencingAccounts returns nil where the login stays as it is: without fencing, and with a bundle, which holds no credentials file.
func (o *Options) fencingAccounts(rc *run.Context, cluster *bootstrap.Cluster, addons []bootstrap.Account) ([]bootstrap.Account, error) {
	if cluster.Fencing && (o.Bundle != "" || addons == nil) {
		return nil, rc.Note(checks.NotChecked.Finding("fencing", "its login is left as it is",
			"to update it, run `kubeadm-vsphere apply --secrets-only` with cluster.yaml and its credentials files"))
	}
	return rc.Accounts.Fencing(cluster, addons)
}

// accessWith says how to log in to each vCenter with its one of the accounts.
func accessWith(rc *run.Context, cluster *bootstrap.Cluster, accounts []bootstrap.Account) ([]vcenter.Access, error) {
	var access []vcenter.Access
	for i, account := range accounts {
		authorities, err := rc.Authorities(cluster, i)
		if err != nil {
			return nil, err
		}
		access = append(access, vcenter.Access{Server: cluster.VCenters[i], Authorities: string(authorities), Account: account})
	}
	return access, nil
}

// tryFencingLogins logs in once to each vCenter, and asks for the privilege on those of the plan's VMs that the account finds.
func tryFencingLogins(ctx context.Context, rc *run.Context, plan *bootstrap.Plan, accounts []bootstrap.Account) error {
	const printRoles = "give it the role that `kubeadm-vsphere check --print-roles` prints"
	all, err := accessWith(rc, plan.Cluster, accounts)
	if err != nil {
		return err
	}
	var sessions vcenter.Sessions
	defer func() { sessions.Close() }()
	for _, access := range all {
		session, err := access.Connect(ctx)
		if rejected, ok := errors.AsType[*vcenter.RejectedError](err); ok {
			return rc.Note(rejectedLogin(rejected, "no node could be fenced"))
		} else if err != nil {
			return withLoginFix(err)
		}
		sessions = append(sessions, session)
		rc.Progress.Printf("%s accepts the fencing login of %s", access.Server.Server, access.Account.User)
	}

	var uuids []string
	for _, node := range plan.Nodes {
		if uuid, _ := bootstrap.ParseProviderID(node.ProviderID); uuid != "" {
			uuids = append(uuids, uuid)
		}
	}
	rights, err := sessions.PowerOffRights(ctx, uuids...)
	if err != nil {
		return withLoginFix(err)
	}
	if len(rights.Denied) > 0 {
		return rc.Note(checks.CredentialsRejected.Finding("fencing", "its account may not power off "+term.List(rights.Denied), printRoles))
	}
	return nil
}
