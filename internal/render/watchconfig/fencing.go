package watchconfig

import (
	"encoding/json"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
)

// The Secret with the fencing logins. It has a namespace of its own, since the cloud provider reads every Secret in this tool's.
const (
	FencingNamespace = "kubeadm-vsphere-fencing"
	FencingSecret    = "vsphere-fencing"
	// FencingTitle names it in messages.
	FencingTitle = "Secret " + FencingNamespace + "/" + FencingSecret

	fencingKey     = "logins.json"
	fencingVersion = 1
)

type fencingLogins struct {
	Version int `json:"version"`
	// Logins is by server.
	Logins map[string]login `json:"logins"`
}

type login struct {
	User     string `json:"user"`
	Password string `json:"password"`
}

// EncodeFencing returns the Secret's data for the accounts, which are by server.
func EncodeFencing(accounts map[string]bootstrap.Account) map[string][]byte {
	stored := fencingLogins{Version: fencingVersion, Logins: map[string]login{}}
	for server, account := range accounts {
		stored.Logins[server] = login{account.User, account.Password.Reveal()}
	}
	text, _ := json.Marshal(stored) // strings and a number
	return map[string][]byte{fencingKey: text}
}

// DecodeFencing reads the Secret's data. Its errors quote none of it.
func DecodeFencing(data map[string][]byte) (map[string]bootstrap.Account, error) {
	var stored fencingLogins
	if json.Unmarshal(data[fencingKey], &stored) != nil {
		return nil, fmt.Errorf("%s is damaged", FencingTitle)
	}
	if err := format.Check(FencingTitle, stored.Version, fencingVersion); err != nil {
		return nil, err
	}
	accounts := map[string]bootstrap.Account{}
	for server, login := range stored.Logins {
		accounts[server] = bootstrap.Account{User: login.User, Password: bootstrap.Secret(login.Password)}
	}
	return accounts, nil
}
