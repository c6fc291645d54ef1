package doctor

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
)

// readWatchers says whether a watcher can act, in a cluster that should have one.
func (d *diagnosis) readWatchers(ctx context.Context) error {
	if !d.wantsWatcher(ctx) {
		return nil
	}
	findings, err := watchers.Check(ctx, d.objects, d.now)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		d.notChecked("recover --watch", err, "whether a watcher can free the volumes of a dead node")
	}
	d.add(findings...)
	return nil
}

// wantsWatcher goes by cluster.yaml or, without that file, by the ServiceAccount that recoverWatch installs.
func (d *diagnosis) wantsWatcher(ctx context.Context) bool {
	if d.declared != nil {
		return d.declared.RecoverWatch
	}
	client := d.objects.Client()
	if client == nil {
		return false
	}
	_, err := client.CoreV1().ServiceAccounts(kube.Namespace).Get(ctx, watchers.ServiceAccount, metav1.GetOptions{})
	return err == nil
}
