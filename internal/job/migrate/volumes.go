package migrate

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/intree"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// checkVolumes lets in-tree volumes pass for now where the addons bring the CSI driver: AwaitVolumes checks them again.
func checkVolumes(cluster *bootstrap.Cluster, objects *kube.Snapshot) bootstrap.Findings {
	findings := intree.UnservedVolumes(objects)
	for i := range findings {
		findings[i].Fix = "add `csi: {clusterID: ...}` to cluster.yaml, with a new ID that is unique in the vCenter, and run this again"
		if cluster.CSI != nil {
			findings[i].Severity = bootstrap.SeverityWarning
			findings[i].Fix = "this installs the driver, and goes on only once it runs on every node"
		}
	}
	return findings
}

// AwaitVolumes waits until the CSI driver serves the in-tree volumes that it did not serve before.
func (c Cluster) AwaitVolumes(ctx context.Context, before *kube.Snapshot) (bootstrap.Findings, error) {
	if c.Gate.DryRun || c.Plan.Cluster.CSI == nil || len(intree.UnservedVolumes(before)) == 0 {
		return nil, nil
	}
	c.Progress.Printf("waiting for the CSI driver, which the in-tree volumes need")
	return kube.AwaitFindings(ctx, func(ctx context.Context) (bootstrap.Findings, error) {
		now, err := c.Client.Read(ctx, kube.Deployments, kube.CSINodes)
		if err != nil {
			return nil, err
		}
		now.Pods, now.Volumes, now.StorageClasses = before.Pods, before.Volumes, before.StorageClasses
		findings := intree.UnservedVolumes(now)
		for i := range findings {
			findings[i].Fix = "the driver is installed and no node was switched: find the cause with `kubeadm-vsphere doctor`, and run this again"
		}
		return findings, nil
	})
}
