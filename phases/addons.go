package phases

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// The steps by which apply, init, upgrade and migrate bring the addons and their Secrets up to date.

// addonAccounts returns the addons' accounts from the output of the secrets command or, without that file, from the usual places.
func addonAccounts(rc *run.Context, cluster *bootstrap.Cluster, secretsFile string) ([]bootstrap.Account, error) {
	if secretsFile == "" {
		return rc.Accounts.Addons(cluster)
	}
	text, err := input.ReadFile(secretsFile)
	if err != nil {
		return nil, err
	}
	return addons.ReadAccounts(cluster, secretsFile, text)
}

// addonSecrets makes the Secrets, and says whose login they hold.
func addonSecrets(rc *run.Context, cluster *bootstrap.Cluster, accounts []bootstrap.Account) ([]corev1.Secret, error) {
	secrets, err := addons.Secrets(cluster, accounts)
	if err != nil {
		return nil, err
	}
	for i, account := range accounts {
		rc.Progress.Printf("the addons will log in to %s as %s", cluster.VCenters[i].Server, account.User)
	}
	return secrets, nil
}

// secretsRequest asks for the accounts' Secrets alone. Without accounts, those stay as they are.
func secretsRequest(rc *run.Context, plan *bootstrap.Plan, accounts []bootstrap.Account) (request apply.Request, err error) {
	request = apply.Request{Plan: plan, IgnoreChecks: rc.IgnoreChecks(), Progress: rc.Progress}
	if accounts != nil {
		request.Secrets, err = addons.Secrets(plan.Cluster, accounts)
	}
	return request, err
}

// addonsRequest asks for all that the plan puts into a cluster. A release too old for a bundle gets no list of nodes that may join.
func addonsRequest(ctx context.Context, rc *run.Context, accounts []bootstrap.Account) (apply.Request, error) {
	rendered, err := rc.OptionalBundle(ctx)
	if err != nil {
		return apply.Request{}, err
	}
	plan, err := rc.Plan(ctx)
	if err != nil {
		return apply.Request{}, err
	}
	request, err := secretsRequest(rc, plan, accounts)
	if err != nil {
		return request, err
	}
	request.Nodes = true
	if rendered != nil {
		request.Addons, request.JoinConfig = rendered.Addons(), joinconfig.New(plan, rendered.Templates.Pools)
		return request, nil
	}
	built, err := wait.Result(ctx, addons.Build, plan)
	if err != nil {
		return request, err
	}
	request.Addons = built.YAML
	return request, rc.Note(built.Findings...)
}

func compareAddons(ctx context.Context, rc *run.Context, client *kube.Client, request apply.Request) (*apply.Difference, error) {
	difference, err := apply.Compare(ctx, client, request)
	if err != nil {
		return nil, err
	}
	return difference, rc.Note(difference.Findings...)
}

// applyAddons compares and writes, with no question in between.
func applyAddons(ctx context.Context, rc *run.Context, client *kube.Client, request apply.Request) error {
	difference, err := compareAddons(ctx, rc, client, request)
	if err != nil {
		return err
	}
	return difference.Make(ctx, rc.Gate)
}

// newLogins holds the accounts that a run is about to store in the cluster. Those that stay as they are are nil.
type newLogins struct{ addons, fencing []bootstrap.Account }

func changedLogins(difference *apply.Difference, addons, fencing []bootstrap.Account) (logins newLogins) {
	if difference.NewLogins {
		logins.addons = addons
	}
	if difference.NewFencingLogin {
		logins.fencing = fencing
	}
	return logins
}

// try comes before the first change, so that a wrong password is stored nowhere.
func (l newLogins) try(ctx context.Context, rc *run.Context, plan *bootstrap.Plan) error {
	if l.addons != nil {
		if err := tryLogins(ctx, rc, plan.Cluster, l.addons); err != nil {
			return err
		}
	}
	if l.fencing != nil {
		return tryFencingLogins(ctx, rc, plan, l.fencing)
	}
	return nil
}

// tryLogins keeps a mistyped password from the addons, which would try it until the account is locked.
func tryLogins(ctx context.Context, rc *run.Context, cluster *bootstrap.Cluster, accounts []bootstrap.Account) error {
	for i, server := range cluster.VCenters {
		authorities, err := rc.Authorities(cluster, i)
		if err != nil {
			return err
		}
		session, err := vcenter.Connect(ctx, server, authorities, accounts[i])
		if rejected, ok := errors.AsType[*vcenter.RejectedError](err); ok {
			if err := rc.Note(rejectedLogin(rejected, "the addons would not work")); err != nil {
				return err
			}
			continue
		} else if err != nil {
			return withLoginFix(err)
		}
		session.Close()
		rc.Progress.Printf("%s accepts the login of %s", server.Server, accounts[i].User)
	}
	return nil
}

func withLoginFix(err error) error {
	fix := "where vCenter is out of reach, --skip-phases login writes the login untried"
	return diag.WithFix(fmt.Errorf("%w; nothing was changed", err), fix)
}

func rejectedLogin(rejected *vcenter.RejectedError, consequence string) bootstrap.Finding {
	server, follows := rejected.Server, ", so "+consequence+" with it"
	if rejected.NoRole {
		return checks.CredentialsRejected.Finding(server, "gives "+rejected.User+" no role"+follows,
			"give it the roles that `kubeadm-vsphere check --print-roles` prints")
	}
	return checks.CredentialsRejected.Finding(server, "rejects the login of "+rejected.User+follows,
		"check the password, and that the account is not locked; it was tried once")
}
