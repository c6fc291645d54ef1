package node

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// ErrNotJoined says that a phase needs what kubeadm has yet to make.
var ErrNotJoined = diag.WithFix(errors.New("kubeadm has not finished on this node"), "run the kubeadm phase first")

// Connect returns a client with the most rights that the node has: a control plane's admin.conf, or else the kubelet's.
func Connect(h *host.Host) (*kube.Client, error) {
	if h.Exists(host.AdminKubeconfig) {
		return connect(h, host.AdminKubeconfig)
	}
	return ConnectAsKubelet(h)
}

// ConnectAsKubelet returns a client with the kubelet's rights.
func ConnectAsKubelet(h *host.Host) (*kube.Client, error) { return connect(h, host.KubeletKubeconfig) }

// Client is Connect, except that a worker never uses an admin.conf that somebody has left on it.
func (l *Local) Client() (*kube.Client, error) {
	if l.IsControlPlane() {
		return Connect(l.Host)
	}
	return ConnectAsKubelet(l.Host)
}

func connect(h *host.Host, kubeconfig string) (*kube.Client, error) {
	found, err := h.ReadKubeconfig(kubeconfig)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotJoined
	}
	if err != nil {
		return nil, err
	}
	return kube.Direct(found.Server, found.TLS, "")
}

// Server returns the API server of the cluster that a node has joined, or nothing. A control plane's admin.conf
// comes first, since newer releases point its kubelet at its own API server. A worker's could be from anywhere.
func Server(h *host.Host) string {
	kubeconfigs := []string{host.KubeletKubeconfig}
	if h.Exists(host.APIServerManifest) || h.Exists(host.CAKey) {
		kubeconfigs = []string{host.AdminKubeconfig, host.KubeletKubeconfig}
	}
	for _, kubeconfig := range kubeconfigs {
		if found, err := h.ReadKubeconfig(kubeconfig); err == nil {
			return found.Server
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
	own, _ := h.ReadKubeconfig(host.KubeletKubeconfig) // without it, only an account that may list Nodes passes
	objects, _, err := client.ReadVisible(ctx, own.NodeName, kube.Nodes)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(objects.Nodes, func(n corev1.Node) bool { return identity.KubeletRunsOn(&n, smbios.Candidates()[0]) }) {
		return nil
	}
	return refuse(checks.WrongCluster.Finding(client.Config.Host, "shows no Node that runs on this VM",
		"pass the --kubeconfig of this node's cluster, or none"))
}
