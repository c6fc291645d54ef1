package converge

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// grace is how long a Node may wait for a pod network that cluster.yaml does not install.
const grace = 30 * time.Second

// Readiness is how the nodes were found in the end.
type Readiness struct {
	Ready    []bootstrap.Node
	Findings bootstrap.Findings
}

// AwaitReady waits for the nodes that were changed, by this run or just before it, to be Ready, and then judges all of these nodes.
func AwaitReady(
	ctx context.Context, client *kube.Client, cluster *bootstrap.Cluster, nodes []Node, changed func(name string) bool,
) (result Readiness, _ error) {
	bringsNetwork := cluster.Network.Plugin != "" || len(cluster.Manifests) > 0
	start, seen := time.Now(), false
	err := kube.Await(ctx, func(ctx context.Context) error {
		objects, err := client.Read(ctx, kube.Nodes)
		if err != nil {
			return err
		}
		if err := objects.Unread(kube.Nodes); err != nil {
			return err
		}
		var awaited []string
		result, seen = Readiness{}, true
		for _, node := range nodes {
			object := objects.Node(node.Name)
			finding, ready := judge(node.Name, object, bringsNetwork)
			if ready {
				result.Ready = append(result.Ready, node.Node)
				continue
			}
			result.Findings = append(result.Findings, finding)
			settling := changed(node.Name) || changedLately(object, start)
			if settling && (finding.Severity == bootstrap.SeverityError || time.Since(start) < grace) {
				awaited = append(awaited, node.Name)
			}
		}
		if len(awaited) > 0 {
			return errors.New("not Ready: " + term.List(awaited))
		}
		return nil
	}, kube.Watched{Resource: client.CoreV1().Nodes()})
	if seen && ctx.Err() == nil {
		return result, nil // the findings say who was waited for in vain
	}
	return Readiness{}, err
}

// changedLately is for a Node that a killed run, or a reboot, has left on its way to Ready.
func changedLately(object *corev1.Node, now time.Time) bool {
	return object != nil && now.Sub(kube.ReadyCondition(object).LastTransitionTime.Time) < wait.DefaultLimit
}

func judge(name string, object *corev1.Node, bringsNetwork bool) (_ bootstrap.Finding, ready bool) {
	const doctor = "`kubeadm-vsphere doctor` names the cause"
	if object == nil {
		return checks.NodeUninitialized.Finding(name, "has no Node in the cluster", doctor), false
	}
	condition := kube.ReadyCondition(object)
	switch {
	case kube.HasTaint(object, kube.TaintUninitialized):
		return checks.NodeUninitialized.Finding(name, "has joined, but the cloud provider has not initialised it", doctor), false
	case kube.Ready(object):
		return bootstrap.Finding{}, true
	case !bringsNetwork && strings.Contains(condition.Message, "NetworkPluginNotReady"):
		return checks.NoPodNetwork.As(bootstrap.SeverityWarning).Finding(name, "stays NotReady until a pod network (CNI) runs on it",
			"set network.plugin to flannel in cluster.yaml, or install another"), false
	}
	return checks.NodeUnready.Finding(name, "is not Ready: "+condition.Message, doctor+"; also read `journalctl -u kubelet` there"), false
}
