package renew

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

const lockCommand = "certs renew"

// connect logs in with the new admin.conf, since the node's own may have expired.
func (r *Renewal) connect(files []kubelet.File) (*kube.Client, error) {
	admin, err := r.Host.ReadKubeconfig(host.AdminKubeconfig)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(files, func(f kubelet.File) bool { return f.Path == host.AdminKubeconfig }); i >= 0 {
		renewed, err := clientcmd.RESTConfigFromKubeConfig(files[i].Content)
		if err != nil {
			return nil, errors.New("kubeadm has made an admin.conf that is no kubeconfig") // the decoder's words could quote the key
		}
		admin.TLS.CertData, admin.TLS.KeyData = renewed.CertData, renewed.KeyData
	}
	return kube.Direct(admin.Server, admin.TLS, "")
}

func awaitAnswer(ctx context.Context, client *kube.Client, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return client.AwaitReady(ctx)
}

// lockUnlessUpgrading leaves the lock with an unfinished upgrade, which cannot go on before expired certificates are renewed.
func (r *Renewal) lockUnlessUpgrading(ctx context.Context, client *kube.Client) error {
	err := r.Pods.LockCluster(ctx, client, lockCommand)
	refusal, refused := errors.AsType[*bootstrap.Refusal](err)
	if !refused || slices.ContainsFunc(refusal.Findings, func(f bootstrap.Finding) bool { return f.Check != checks.UpgradeUnderWay.ID }) {
		return err
	}
	r.Progress.Printf("Going on without the cluster's lock, which an unfinished upgrade holds")
	return nil
}

// checkQuorum refuses a restart of etcd that would cost its quorum. It lets the control plane before this one settle.
func (r *Renewal) checkQuorum(ctx context.Context, client *kube.Client) (refusal error) {
	if !r.HasPeers || !r.Host.Exists(host.EtcdManifest) {
		return nil
	}
	etcdctl := r.etcdctl
	if etcdctl == nil {
		etcdctl = etcd.InPod(client, "")
	}
	limited, cancel := context.WithTimeout(ctx, cmp.Or(r.patience, settleLimit))
	defer cancel()
	// The limit ends only the wait, so that the last look is a whole one.
	err := wait.Until(limited, time.Second, func(context.Context) error {
		look, cancel := context.WithTimeout(ctx, answerLimit)
		defer cancel()
		members, unread := etcdctl.Health(look)
		refusal = etcd.CheckRestart(r.Node, members, unread).Err()
		if unread != nil && r.inventory.HidesEtcd(r.now) {
			r.Progress.Printf("Going on without asking etcd's members: %v", unread)
			refusal = nil
		}
		return refusal
	})
	return cmp.Or(context.Cause(ctx), refusal, err)
}
