package restore

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// InitArguments is what kubeadm init gets on the seeded control plane. The restored cluster has its addons
// and its tokens' roles already, and register runs the phases that need the Node once that is this VM's.
func InitArguments(settings Settings) []string {
	return []string{
		"--ignore-preflight-errors=DirAvailable-" + strings.ReplaceAll(settings.DataDir(), "/", "-"),
		"--skip-phases=upload-config,mark-control-plane,bootstrap-token,addon",
	}
}

// register sees that the node has a Node of its own VM. A worker's kubelet may delete none, so the workstation has done that.
func (n *Node) register(ctx context.Context) error {
	client, err := n.Client()
	if err != nil {
		return err
	}
	var object *corev1.Node
	restarted := false
	err = wait.For(ctx, func(ctx context.Context) (err error) {
		object, err = client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		switch {
		case err == nil && identity.HasOtherProviderID(object, n.ProviderID):
			return errors.Join(errors.New("its Node is still that of another VM"), deleteNode(ctx, n.Host.Gate, client, object))
		case apierrors.IsNotFound(err) && !restarted:
			restarted = true // a kubelet registers only when it starts
			return errors.Join(err, wait.Permanent(n.Host.Systemctl(ctx, "restart", "kubelet")))
		}
		return err
	})
	if err != nil || !n.IsControlPlane() {
		return err
	}
	if err := n.dropEarlierWork(ctx, client); err != nil {
		return err
	}
	if err := n.uploadSettings(ctx, client); err != nil {
		return err
	}
	if kube.IsControlPlane(object) {
		return nil
	}
	return n.Host.Kubeadm(ctx, n.Progress, "init", "phase", "mark-control-plane", "--config", host.InitConfig)
}

// uploadSettings has the other control planes join with this one's settings. Those of kube-proxy and CoreDNS are left to up.
func (n *Node) uploadSettings(ctx context.Context, client *kube.Client) error {
	if err := n.Host.Kubeadm(ctx, n.Progress, "init", "phase", "upload-config", "all", "--config", host.InitConfig); err != nil {
		return err
	}
	own, err := applied.Of(n.Files)
	if err != nil {
		return err
	}
	return applied.EditCluster(ctx, client, n.Host.Gate, own.ControlPlane, func(record *applied.Cluster) {
		record.Config, record.Behind = own.ControlPlane, nil // every control plane starts anew from it
	})
}

// dropEarlierWork ends, once, what was under way when the data was saved. No node has the journal that would finish it.
func (n *Node) dropEarlierWork(ctx context.Context, client *kube.Client) error {
	journal, err := n.journal()
	if err != nil || n.Name != n.First || journal.Unlocked {
		return err
	}
	own, err := applied.Of(n.Files)
	if err != nil {
		return err
	}
	if err := clusterlock.Break(ctx, client, n.Host.Gate); err != nil {
		return err
	}
	if err := applied.EditCluster(ctx, client, n.Host.Gate, own.ControlPlane, dropPending); err != nil {
		return err
	}
	journal.Unlocked = true
	return journalFile.Write(n.Host, journal)
}

func dropPending(record *applied.Cluster) {
	if record.Pending != nil && record.Pending.Proxy != nil {
		record.ProxyInEffect = "" // its pods may run with either configuration
	}
	record.Pending = nil
}
