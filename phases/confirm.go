package phases

import (
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// How a command that loses data has the cluster's name typed, or given as confirmed.

// checkConfirmed refuses another cluster's name before anything is read.
func checkConfirmed(rc *run.Context, confirmed string, cluster *bootstrap.Cluster) error {
	if confirmed == "" || confirmed == cluster.Name {
		return nil
	}
	return rc.Note(checks.WrongCluster.Finding("--confirm", fmt.Sprintf("names %q, and cluster.yaml describes %s", confirmed, cluster.Name),
		"check that this is the cluster.yaml that you meant"))
}

func confirmByName(rc *run.Context, confirmed string, cluster *bootstrap.Cluster, question string) error {
	if confirmed != "" {
		rc.Progress.Printf("%s", question)
		return nil
	}
	return diag.WithFix(rc.ConfirmTyped(question, cluster.Name), "without a terminal, pass --confirm "+cluster.Name)
}
