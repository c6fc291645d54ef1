package recovery

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/watchconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// AccessSource says how to log in to each vCenter now.
type AccessSource func(context.Context) ([]vcenter.Access, error)

// AccessFromCluster reads the vCenters from the watchers' ConfigMap, and their logins from the cloud provider's Secret.
// So the watcher has no copy of a password that a rotation could miss.
func AccessFromCluster(ctx context.Context, client *kube.Client) ([]vcenter.Access, error) {
	access, err := readAccess(ctx, client)
	return access, withApplyFix(err)
}

var errNoFencingLogin = errors.New("has no fencing login")

// FencingFromCluster reads the logins for fencing. It returns none, and reads no Secret, unless the ConfigMap has fencing on.
func FencingFromCluster(ctx context.Context, client *kube.Client) ([]vcenter.Access, error) {
	servers, err := readServers(ctx, client)
	if err != nil {
		return nil, withApplyFix(err)
	}
	servers = lists.Filter(servers, func(s watchconfig.VCenter) bool { return s.Fencing })
	if len(servers) == 0 {
		return nil, nil
	}
	access, err := readFencingAccess(ctx, client, servers)
	if err != nil {
		return nil, withApplyFix(fmt.Errorf("%w: %w", errNoFencingLogin, err))
	}
	return access, nil
}

func withApplyFix(err error) error {
	if err != nil && diag.Fix(err) == "" {
		return diag.WithFix(err, "run `kubeadm-vsphere up` or `kubeadm-vsphere apply`; with gitOps, commit the bundle")
	}
	return err
}

func readServers(ctx context.Context, client *kube.Client) ([]watchconfig.VCenter, error) {
	config, err := client.CoreV1().ConfigMaps(kube.Namespace).Get(ctx, watchconfig.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("get ConfigMap %s/%s: %w", kube.Namespace, watchconfig.Name, err)
	}
	return watchconfig.Decode(config.Data[watchconfig.Key])
}

func readAccess(ctx context.Context, client *kube.Client) ([]vcenter.Access, error) {
	const secretTitle = "Secret " + addons.Namespace + "/" + addons.ProviderSecret
	servers, err := readServers(ctx, client)
	if err != nil {
		return nil, err
	}
	secret, err := client.CoreV1().Secrets(addons.Namespace).Get(ctx, addons.ProviderSecret, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", secretTitle, err)
	}
	accounts, _ := cloudconfig.Accounts(secret.Data) // a stray key stops only the provider
	return accessTo(servers, accounts, secretTitle)
}

func readFencingAccess(ctx context.Context, client *kube.Client, servers []watchconfig.VCenter) ([]vcenter.Access, error) {
	secret, err := client.CoreV1().Secrets(watchconfig.FencingNamespace).Get(ctx, watchconfig.FencingSecret, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", watchconfig.FencingTitle, err)
	}
	accounts, err := watchconfig.DecodeFencing(secret.Data)
	if err != nil {
		return nil, err
	}
	return accessTo(servers, accounts, watchconfig.FencingTitle)
}

func accessTo(servers []watchconfig.VCenter, accounts map[string]bootstrap.Account, secretTitle string) ([]vcenter.Access, error) {
	var access []vcenter.Access
	for _, s := range servers {
		account := accounts[s.Server]
		if account.User == "" || account.Password == "" {
			return nil, fmt.Errorf("%s has no login for %s", secretTitle, s.Server)
		}
		access = append(access, vcenter.Access{
			Server:      bootstrap.VCenter{Server: s.Server, Port: s.Port, Address: s.Address, Thumbprint: s.Thumbprint, Insecure: s.Insecure},
			Authorities: s.Authorities, Proxy: s.Proxy, Account: account,
		})
	}
	return access, nil
}
