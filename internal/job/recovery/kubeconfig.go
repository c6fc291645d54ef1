package recovery

import (
	"context"
	"fmt"
	"path"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

const (
	// Kubeconfig is the watcher's, in the folder that systemd makes for each start of its unit.
	Kubeconfig = "/run/kubeadm-vsphere-recover/kubeconfig"
	tokenLife  = 30 * 24 * time.Hour
)

// WriteKubeconfig gets a token of the watchers' ServiceAccount, and writes [Kubeconfig] with it and the server of admin.
func WriteKubeconfig(ctx context.Context, node *host.Host, admin *kube.Client) error {
	folder := path.Dir(Kubeconfig)
	if info, err := node.Stat(folder); err == nil && info.Mode().Perm()&0o077 != 0 {
		return diag.WithFix(fmt.Errorf("other users can enter %s, so no token is written there", folder), "remove that folder")
	}
	server := rest.CopyConfig(admin.Config)
	if err := rest.LoadTLSFiles(server); err != nil {
		return err
	}
	var token string
	err := node.Gate.Do("request a token of ServiceAccount "+kube.Namespace+"/"+watchers.ServiceAccount, func() (err error) {
		token, err = requestToken(ctx, admin)
		return err
	})
	if err != nil {
		return err
	}

	const name = watchers.ServiceAccount
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: server.Host, TLSServerName: server.ServerName, CertificateAuthorityData: server.CAData},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	if err := node.Mkdir(folder, 0o700); err != nil {
		return err
	}
	// The folder keeps it private. Its owner, the unit's user, is not root.
	return node.WriteUnprinted(Kubeconfig, text, 0o644)
}

func requestToken(ctx context.Context, admin *kube.Client) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLife.Seconds()))}}
	granted, err := admin.CoreV1().ServiceAccounts(kube.Namespace).CreateToken(ctx, watchers.ServiceAccount, request, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		return "", diag.WithFix(err, "set recoverWatch in cluster.yaml, and run `kubeadm-vsphere up` or `kubeadm-vsphere apply`")
	} else if err != nil {
		return "", err
	}
	return granted.Status.Token, nil
}
