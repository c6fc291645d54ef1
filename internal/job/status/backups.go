package status

import (
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
)

// Backup is the newest archive that a control plane's timer has reported.
type Backup struct {
	Node string `json:"node"`
	// Taken is zero if there is none.
	Taken time.Time `json:"taken,omitzero"`
}

func (f Facts) backups() (backups []Backup) {
	if f.Cluster.Backups == nil || f.Objects == nil {
		return nil
	}
	for i := range f.Objects.Nodes {
		if node := &f.Objects.Nodes[i]; kube.IsControlPlane(node) {
			backups = append(backups, Backup{Node: node.Name, Taken: backup.Last(node)})
		}
	}
	return backups
}
