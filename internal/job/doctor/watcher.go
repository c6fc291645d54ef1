package doctor

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/watchconfig"
)

// readWatchers says whether a watcher can act, in a cluster that should have one.
func (d *diagnosis) readWatchers(ctx context.Context) error {
	if !d.wantsWatcher(ctx) {
		return nil
	}
	check := watchers.Check
	if d.wantsFencing(ctx) {
		check = watchers.CheckFencing
	}
	findings, err := check(ctx, d.objects, d.now)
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

// wantsFencing goes by cluster.yaml or, without that file, by the watchers' settings. It follows wantsWatcher.
func (d *diagnosis) wantsFencing(ctx context.Context) bool {
	if d.declared != nil {
		return d.declared.Fencing
	}
	config, found, _ := d.objects.Client().GetConfigMap(ctx, kube.Namespace, watchconfig.Name) // a watcher reports what it cannot read
	if !found {
		return false
	}
	servers, err := watchconfig.Decode(config.Data[watchconfig.Key])
	return err == nil && servers[0].Fencing
}
