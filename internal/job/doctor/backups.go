package doctor

import (
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
)

// checkBackups goes by what each control plane's timer has noted on its Node.
func (d *diagnosis) checkBackups() {
	if d.declared == nil || d.declared.Backups == nil {
		return
	}
	const fix = "run `kubeadm-vsphere up`, which installs the timer; if it has, read `journalctl -u kubeadm-vsphere-backup` there"
	limit, wanted := 2*d.declared.Backups.Period(), ", and cluster.yaml asks for one every "+d.declared.Backups.Every
	for i := range d.objects.Nodes {
		node := &d.objects.Nodes[i]
		switch last := backup.Last(node); {
		case !kube.IsControlPlane(node):
		case last.IsZero() && d.now.Sub(node.CreationTimestamp.Time) > limit:
			d.add(checks.BackupStale.Finding(node.Name, "has reported no backup"+wanted, fix))
		case !last.IsZero() && d.now.Sub(last) > limit:
			d.add(checks.BackupStale.Finding(node.Name, "has its newest backup from "+last.Format(time.RFC3339)+wanted, fix))
		}
	}
}
