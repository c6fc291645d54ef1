package node

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Verify waits until the cloud provider has initialised the Node with the planned provider ID and
// addresses. When the time is up, the findings say why it has not. A Node without a pod network passes.
func (l *Local) Verify(ctx context.Context, client *kube.Client, addresses identity.AddressRule) (bootstrap.Findings, error) {
	provider := &ProviderWait{Client: client, Gate: l.Host.Gate, Progress: l.Progress, Cluster: l.Cluster, Node: l.Node}
	var node *corev1.Node
	err := kube.Await(ctx, func(ctx context.Context) error {
		latest, err := client.CoreV1().Nodes().Get(ctx, l.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		node = latest
		if identity.HasOtherProviderID(node, l.ProviderID) {
			return nil // no wait mends that
		}
		provider.RestartIfStuck(ctx, node)
		return l.judge(node, addresses).Err()
	}, kube.Named(client.CoreV1().Nodes(), l.Name))
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, context.Cause(ctx)
	case apierrors.IsNotFound(err) && node != nil:
		return bootstrap.Findings{checks.NodeUninitialized.Finding(l.Name,
			"was registered and then deleted, as the cloud provider does when it cannot find the VM "+l.ProviderID,
			"check that the addons' vCenter account can see the VM, then run `systemctl restart kubelet`")}, nil
	case apierrors.IsNotFound(err):
		return bootstrap.Findings{checks.NodeUninitialized.Finding(l.Name,
			"is not in the cluster: its kubelet has not registered it, or it was deleted",
			"read `journalctl -u kubelet`; `systemctl restart kubelet` registers the Node again; "+
				"if `kubeadm-vsphere remove` took it out, run `kubeadm-vsphere host reset` instead, and join again")}, nil
	case node == nil:
		return nil, fmt.Errorf("read Node %s: %w", l.Name, err)
	}

	findings := l.judge(node, addresses)
	if len(findings) > 0 && findings[0].Check == checks.NodeUninitialized.ID {
		cause, fix := l.whyUninitialized(ctx, provider)
		findings[0].Message, findings[0].Fix = findings[0].Message+": "+cause, fix
	}
	return findings, nil
}

func (l *Local) whyUninitialized(ctx context.Context, provider *ProviderWait) (cause, fix string) {
	if tools := l.CheckTools(); len(tools) > 0 {
		return tools[0].Message, tools[0].Fix
	}
	return provider.Why(ctx)
}

// judge returns the first thing that is still wrong with the Node.
func (l *Local) judge(node *corev1.Node, addresses identity.AddressRule) bootstrap.Findings {
	const explain = "run `kubeadm-vsphere kubelet explain` to see where the kubelet's flags come from"
	ready := kube.ReadyCondition(node)
	switch {
	case identity.HasOtherProviderID(node, l.ProviderID):
		return bootstrap.Findings{checks.ProviderIDWrong.Finding(l.Name,
			fmt.Sprintf("has the provider ID %s, not this VM's %s", node.Spec.ProviderID, l.ProviderID),
			"a provider ID cannot be changed: delete the Node and restart the kubelet")}
	case kube.HasTaint(node, kube.TaintUninitialized):
		return bootstrap.Findings{checks.NodeUninitialized.Finding(l.Name, "has joined, but the cloud provider has not initialised it", "")}
	case node.Spec.ProviderID == "":
		return bootstrap.Findings{checks.ProviderIDMissing.Finding(l.Name,
			"has no provider ID, and no taint that asks the cloud provider for one", explain)}
	case !addresses(kube.InternalIPs(node), l.IPs):
		return bootstrap.Findings{checks.AddressDisagrees.Finding(l.Name,
			fmt.Sprintf("has the InternalIP %v, not the planned %v", kube.InternalIPs(node), l.IPs), explain)}
	case kube.Ready(node):
		return nil
	case strings.Contains(ready.Message, "NetworkPluginNotReady"):
		return bootstrap.Findings{checks.NoPodNetwork.Finding(l.Name,
			"is initialised, and stays NotReady until a pod network (CNI) runs on it",
			"install one, through network.plugin or manifests in cluster.yaml; if there is one, it is still starting")}
	}
	return bootstrap.Findings{checks.NodeUnready.Finding(l.Name,
		"is initialised, but not Ready: "+ready.Message, "read `journalctl -u kubelet`")}
}
