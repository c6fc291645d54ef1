package migrate

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// AwaitSwitched waits until the Node is Ready, with the planned provider ID and addresses, under a kubelet that
// has the new flags. Further addresses from the in-tree provider may stay until the external one's next round.
func (n *NodeMigration) AwaitSwitched(ctx context.Context, client *kube.Client) (bootstrap.Findings, error) {
	return kube.AwaitFindings(ctx, func(ctx context.Context) (bootstrap.Findings, error) {
		object, err := client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("read Node %s: %w", n.Name, err)
		}
		return n.checkSwitched(object), nil
	})
}

func (n *NodeMigration) checkSwitched(object *corev1.Node) bootstrap.Findings {
	const fix = "read `journalctl -u kubelet`; `kubeadm-vsphere upgrade restore` puts the earlier files back"
	switch mismatches := identity.Mismatches(object, n.Node); {
	case len(mismatches) > 0:
		return mismatches
	case !slices.Equal(kube.ProvidedIPs(object), n.IPs):
		return bootstrap.Findings{checks.NodeIPUnset.Finding(n.Name,
			"has a kubelet that does not report --node-ip="+n.NodeIP()+" to the cloud provider", fix)}
	case len(kube.InternalIPs(object)) == 0:
		return bootstrap.Findings{checks.AddressMissing.Finding(n.Name, "has no InternalIP", fix)}
	case !kube.Ready(object):
		return bootstrap.Findings{checks.NodeUnready.Finding(n.Name, "is not Ready: "+kube.ReadyCondition(object).Message, fix)}
	}
	return nil
}
