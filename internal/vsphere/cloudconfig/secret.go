package cloudconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// Accounts reads the data of the cloud provider's Secret, by server. The error
// says why the provider would refuse the whole Secret; the accounts come with it all the same.
func Accounts(data map[string][]byte) (map[string]bootstrap.Account, error) {
	accounts := map[string]bootstrap.Account{}
	used := map[string]bool{}
	value := func(key string) string {
		used[key] = true
		return string(data[key])
	}
	for key := range data {
		if server, ok := strings.CutSuffix(key, ".username"); ok {
			// Only in this form does the provider drop a line end.
			user, password := strings.TrimSuffix(value(key), "\n"), strings.TrimSuffix(value(server+".password"), "\n")
			accounts[server] = bootstrap.Account{User: user, Password: bootstrap.Secret(password)}
		} else if id, ok := strings.CutPrefix(key, "server_"); ok {
			accounts[value(key)] = bootstrap.Account{User: value("username_" + id), Password: bootstrap.Secret(value("password_" + id))}
		} else if strings.Contains(key, ".vc-session-manager-") {
			used[key] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if !used[key] {
			return accounts, fmt.Errorf("its key %s is not part of a login (SERVER.username and SERVER.password, "+
				"or server_N, username_N and password_N)", key)
		}
	}
	for _, server := range slices.Sorted(maps.Keys(accounts)) {
		if account := accounts[server]; account.User == "" || account.Password == "" {
			return accounts, fmt.Errorf("it lacks the user or the password for %s", server)
		}
	}
	return accounts, nil
}
