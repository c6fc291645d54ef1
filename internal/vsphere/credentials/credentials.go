// Package credentials finds vCenter accounts: in a file, in the environment, or by asking.
//
// A login from the environment or a prompt goes only to a server and port that its user named, under the
// trust that its user gave. cluster.yaml names one (Reader, Addons); for any other there is ForDiscovered.
package credentials

import (
	"fmt"
	"strings"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

const defaultPort = 443

// Resolver finds accounts, and asks for each at most once. The zero value never asks.
type Resolver struct {
	// Given holds accounts by host or host:port, which take the place of credentialsFile, the environment and the prompt.
	Given map[string]bootstrap.Account
	// Ask is nil where there is nobody to ask.
	Ask func(question string, secret bool) (string, error)
	// Yes confirms a server that the user did not name, and Progress then says which.
	Yes      bool
	Progress *term.Progress

	mu       sync.Mutex
	answered map[string]bootstrap.Account
}

// Reader returns the account with which this tool reads a vCenter of cluster.yaml.
func (r *Resolver) Reader(cluster *bootstrap.Cluster, vcenter bootstrap.VCenter) (bootstrap.Account, error) {
	for _, key := range []string{vcenter.HostPort(), vcenter.Server} {
		if account, given := r.Given[key]; given {
			return account, nil
		}
	}
	if vcenter.CredentialsFile != "" {
		return readFile(cluster.Source.Path(vcenter.CredentialsFile))
	}
	return r.userAccount(vcenter)
}

// userAccount takes the account from the environment, and asks for what is missing.
func (r *Resolver) userAccount(vcenter bootstrap.VCenter) (bootstrap.Account, error) {
	account := fromEnvironment(vcenter)
	if account.User != "" && account.Password != "" {
		return account, nil
	}
	if r.Ask == nil {
		return bootstrap.Account{}, diag.Problems{{
			Message: "no user and password for vCenter " + vcenter.Server,
			Fix:     "set VSPHERE_USER and VSPHERE_PASSWORD, or vcenters[].credentialsFile in cluster.yaml",
		}}
	}
	return r.ask(vcenter, account)
}

// addon returns the account that the cloud provider and the CSI driver use.
func (r *Resolver) addon(cluster *bootstrap.Cluster, vcenter bootstrap.VCenter) (bootstrap.Account, error) {
	if vcenter.AddonCredentialsFile != "" {
		return readFile(cluster.Source.Path(vcenter.AddonCredentialsFile))
	}
	return r.Reader(cluster, vcenter)
}

// Machines returns the account that makes and destroys VMs, all of which are in the first vCenter.
func (r *Resolver) Machines(cluster *bootstrap.Cluster) (bootstrap.Account, error) {
	vcenter := cluster.VCenters[0]
	if vcenter.MachineCredentialsFile != "" {
		return readFile(cluster.Source.Path(vcenter.MachineCredentialsFile))
	}
	return r.Reader(cluster, vcenter)
}

// Addons returns the addons' account for every vCenter, in the order of cluster.yaml.
func (r *Resolver) Addons(cluster *bootstrap.Cluster) ([]bootstrap.Account, error) {
	accounts := make([]bootstrap.Account, len(cluster.VCenters))
	for i, vcenter := range cluster.VCenters {
		var err error
		if accounts[i], err = r.addon(cluster, vcenter); err != nil {
			return nil, err
		}
	}
	return accounts, nil
}

func (r *Resolver) ask(vcenter bootstrap.VCenter, account bootstrap.Account) (bootstrap.Account, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, ok := r.answered[vcenter.HostPort()]; ok {
		return known, nil
	}
	if account.User == "" {
		user, err := r.Ask("User for "+vcenter.Server+": ", false)
		if err != nil {
			return bootstrap.Account{}, err
		}
		account.User = strings.TrimSpace(user)
	}
	if account.Password == "" {
		password, err := r.Ask(fmt.Sprintf("Password of %s on %s: ", account.User, vcenter.Server), true)
		if err != nil {
			return bootstrap.Account{}, err
		}
		account.Password = bootstrap.Secret(password)
	}
	if account.User == "" || account.Password == "" {
		return bootstrap.Account{}, diag.Inputf("the user or password for %s is empty", vcenter.Server)
	}
	if r.answered == nil {
		r.answered = map[string]bootstrap.Account{}
	}
	r.answered[vcenter.HostPort()] = account
	return account, nil
}
