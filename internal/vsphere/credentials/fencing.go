package credentials

import (
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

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
					Fix:     "give fencing an account of its own; `kubeadm-vsphere check --print-roles` prints its role",
				}}
			}
		}
		accounts[i] = account
	}
	return accounts, nil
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
