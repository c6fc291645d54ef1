package credentials

import (
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

const ownAccountFix = "give fencing an account of its own; `kubeadm-vsphere check --print-roles` prints its role"

// Fencing returns the account that may power VMs off for every vCenter, in the order of cluster.yaml, or nil without fencing.
// It comes only from its file. others are the accounts of the addons, which it must not be.
func (*Resolver) Fencing(cluster *bootstrap.Cluster, others []bootstrap.Account) ([]bootstrap.Account, error) {
	if !cluster.Fencing {
		return nil, nil
	}
	accounts := make([]bootstrap.Account, len(cluster.VCenters))
	for i, vcenter := range cluster.VCenters {
		file := cluster.Source.Path(vcenter.FencingCredentialsFile)
		account, err := readFile(file)
		if err != nil {
			return nil, err
		}
		for _, other := range others {
			if SameUser(account.User, other.User) {
				return nil, diag.Problems{{
					File:    file,
					Message: fmt.Sprintf("names %s, which is the addons' account %s, so the addons could power VMs off", account.User, other.User),
					Fix:     ownAccountFix,
				}}
			}
		}
		if isMachineAccount(cluster, vcenter, account) {
			return nil, diag.Problems{{
				File: file, Message: "names the user of machineCredentialsFile, whose login must not reach the cluster", Fix: ownAccountFix,
			}}
		}
		accounts[i] = account
	}
	return accounts, nil
}

// isMachineAccount is false where that file cannot be read, since only the commands that change VMs need it.
func isMachineAccount(cluster *bootstrap.Cluster, vcenter bootstrap.VCenter, account bootstrap.Account) bool {
	if vcenter.MachineCredentialsFile == "" {
		return false
	}
	machines, err := readFile(cluster.Source.Path(vcenter.MachineCredentialsFile))
	return err == nil && SameUser(account.User, machines.User)
}

// SameUser reports whether two names may be one user. vCenter takes NAME@DOMAIN and DOMAIN\NAME in any
// case, a domain's short alias, and a bare name in its default domain.
func SameUser(a, b string) bool {
	nameA, domainA := splitUser(a)
	nameB, domainB := splitUser(b)
	isAlias := func(short, long string) bool { return short == "" || strings.HasPrefix(long+".", short+".") }
	return nameA == nameB && (isAlias(domainA, domainB) || isAlias(domainB, domainA))
}

func splitUser(user string) (name, domain string) {
	user = strings.ToLower(user)
	if domain, name, found := strings.Cut(user, `\`); found {
		return name, domain
	}
	name, domain, _ = strings.Cut(user, "@")
	return name, domain
}
