package phases

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vcenter"
)

func (r *ApplyRun) findAccounts() (err error) {
	switch {
	case r.SecretsFile != "":
		var text []byte
		if text, err = input.ReadFile(r.SecretsFile); err == nil {
			r.accounts, err = addons.ReadAccounts(r.cluster, r.SecretsFile, text)
		}
	case r.SecretsOnly || r.readsVCenter():
		r.accounts, err = r.survey.Accounts.Addons(r.cluster)
	default:
		// Who applies a bundle need not know the password, and is not asked for it.
		if r.accounts, err = new(credentials.Resolver).Addons(r.cluster); err != nil {
			return r.note(checks.NotChecked.Finding("Secrets", "are left as they are: "+firstLine(err), "to update them too, pass --secrets FILE"))
		}
	}
	return err
}

func firstLine(err error) string {
	if problems, ok := errors.AsType[input.Problems](err); ok && len(problems) > 0 {
		problems[0].Fix = ""
		return problems[0].String()
	}
	return err.Error()
}

// applyLogin keeps a mistyped password from the addons, which would try it until the account is locked.
func applyLogin(ctx context.Context, r *ApplyRun) error {
	if !r.difference.NewLogins {
		return nil
	}
	for i, server := range r.cluster.VCenters {
		authorities, err := r.authorities(i)
		if err != nil {
			return err
		}
		session, err := vcenter.Connect(ctx, server, authorities, r.accounts[i])
		if rejected, ok := errors.AsType[*vcenter.RejectedError](err); ok {
			message, fix := "rejects the login of "+rejected.User, "check the password, and that the account is not locked; it was tried once"
			if rejected.NoRole {
				message, fix = "gives "+rejected.User+" no role", "give it the roles that `kubeadm-vsphere check --print-roles` prints"
			}
			if err := r.note(checks.CredentialsRejected.Finding(server.Server, message+", so the addons would not work with it", fix)); err != nil {
				return err
			}
			continue
		} else if err != nil {
			return fmt.Errorf("%w\nNothing was changed. Where vCenter is out of reach, --skip-phases login writes the login untried", err)
		}
		session.Close()
		r.progress().Printf("%s accepts the login of %s", server.Server, r.accounts[i].User)
	}
	return nil
}

// authorities returns the content of a vCenter's caFile, of which a bundle has only the addons' copy.
func (r *ApplyRun) authorities(index int) ([]byte, error) {
	switch name := r.cluster.VCenters[index].CAFile; {
	case name == "":
		return nil, nil
	case r.Bundle == "":
		return r.cluster.Source.Read(name)
	}
	return r.bundle.Authorities(index)
}
