package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// credentials is a kubeconfig of kubeadm's, with the files that it names read in.
type credentials struct {
	config *rest.Config
	// node is the name of the Node that the certificate is for, if it is a kubelet's.
	node string
	// rotating marks a certificate in a file of its own, which the kubelet renews.
	rotating bool
}

// readCredentials fails for a kubelet.conf whose certificate has not been issued yet.
func readCredentials(h *host.Host, kubeconfig string) (credentials, error) {
	data, err := h.ReadText(kubeconfig)
	if err != nil {
		return credentials{}, err
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return credentials{}, fmt.Errorf("%s is no kubeconfig", kubeconfig) // the decoder's words could quote a key
	}
	context := file.Contexts[file.CurrentContext]
	if context == nil || file.Clusters[context.Cluster] == nil || file.AuthInfos[context.AuthInfo] == nil {
		return credentials{}, fmt.Errorf("%s has no current cluster and user", kubeconfig)
	}
	cluster, user := file.Clusters[context.Cluster], file.AuthInfos[context.AuthInfo]

	read := func(inline []byte, name string) []byte {
		if len(inline) > 0 || name == "" {
			return inline
		}
		if !path.IsAbs(name) {
			name = path.Join(path.Dir(kubeconfig), name)
		}
		content, readErr := h.ReadFile(name)
		err = errors.Join(err, readErr)
		return content
	}
	config := &rest.Config{Host: cluster.Server, TLSClientConfig: rest.TLSClientConfig{
		ServerName: cluster.TLSServerName,
		CAData:     read(cluster.CertificateAuthorityData, cluster.CertificateAuthority),
		CertData:   read(user.ClientCertificateData, user.ClientCertificate),
		KeyData:    read(user.ClientKeyData, user.ClientKey),
	}}
	if err != nil {
		return credentials{}, fmt.Errorf("%s: %w", kubeconfig, err)
	}
	certificates, err := certutil.ParseCertsPEM(config.CertData)
	if err != nil {
		return credentials{}, fmt.Errorf("%s has no client certificate", kubeconfig)
	}
	name := strings.TrimPrefix(certificates[0].Subject.CommonName, "system:node:")
	return credentials{config: config, node: name, rotating: user.ClientCertificate != ""}, nil
}

// ErrNotJoined says that a phase needs what kubeadm has yet to make.
var ErrNotJoined = errors.New("kubeadm has not finished on this node: run the kubeadm phase first")

// Connect returns a client with the most rights that the node has: a control plane's admin.conf, or else the kubelet's.
func Connect(h *host.Host) (*kube.Client, error) {
	if h.Exists(host.AdminKubeconfig) {
		return connect(h, host.AdminKubeconfig)
	}
	return connect(h, host.KubeletKubeconfig)
}

// Client is Connect, except that a worker never uses an admin.conf that somebody has left on it.
func (l *Local) Client() (*kube.Client, error) {
	if l.IsControlPlane() {
		return Connect(l.Host)
	}
	return connect(l.Host, host.KubeletKubeconfig)
}

func connect(h *host.Host, kubeconfig string) (*kube.Client, error) {
	found, err := readCredentials(h, kubeconfig)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotJoined
	}
	if err != nil {
		return nil, err
	}
	return jointoken.Direct(found.config)
}

// Server returns the API server of the cluster that a node has joined, or nothing. A control plane's
// admin.conf comes first, since newer releases point its kubelet at its own API server.
func Server(h *host.Host) string {
	for _, kubeconfig := range []string{host.AdminKubeconfig, host.KubeletKubeconfig} {
		if found, err := readCredentials(h, kubeconfig); err == nil {
			return found.config.Host
		}
	}
	return ""
}

// CheckMember refuses an API server that has no Node on this VM, and so is another cluster's.
func CheckMember(ctx context.Context, h *host.Host, client *kube.Client) error {
	if client.Config.Host == Server(h) {
		return nil
	}
	smbios, err := h.SMBIOS()
	if err != nil {
		return err
	}
	own, _ := readCredentials(h, host.KubeletKubeconfig) // without it, only an account that may list Nodes passes
	objects, _, err := client.ReadVisible(ctx, own.node, kube.Nodes)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(objects.Nodes, func(n corev1.Node) bool { return identity.KubeletRunsOn(&n, smbios.Candidates()[0]) }) {
		return nil
	}
	return refuse(checks.WrongCluster.Finding(client.Config.Host, "shows no Node that runs on this VM",
		"pass the --kubeconfig of this node's cluster, or none"))
}
