package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
)

// heartbeatLimit is how long a kubelet may take to find the new API server.
const heartbeatLimit = 3 * time.Minute

// Cluster is the restored cluster, whose objects describe the nodes as they were.
type Cluster struct {
	Client  *kube.Client
	Gate    *change.Gate
	FindVMs func(ctx context.Context, uuids ...string) (*bootstrap.Topology, error)
}

// CorrectNodes deletes the Nodes that are bound to an earlier VM of a node, and those of the members that do not come back.
// refused has an error for each node whose name stays with a VM that may be running.
func (c Cluster) CorrectNodes(ctx context.Context, nodes []Answer, members []archive.Member) (refused bootstrap.Findings, _ error) {
	objects, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the Nodes: %w", err)
	}
	for i := range objects.Items {
		object := &objects.Items[i]
		var answer *Answer
		if at := slices.IndexFunc(nodes, func(a Answer) bool { return a.Name == object.Name }); at >= 0 {
			answer = &nodes[at]
		}
		wasMember := slices.ContainsFunc(members, func(m archive.Member) bool { return m.Name == object.Name })
		if wasMember && (answer == nil || !answer.Status.Joined) {
			if err := c.dropMirrorPods(ctx, object.Name); err != nil {
				return nil, err
			}
		}
		var findings bootstrap.Findings
		switch {
		case answer == nil && wasMember, answer != nil && identity.HasOtherProviderID(object, answer.ProviderID):
			findings, err = c.dropNode(ctx, object)
		case answer != nil && answer.Status.Server == "":
			err = c.markStopped(ctx, object.Name)
		}
		if err != nil {
			return nil, err
		}
		refused = append(refused, findings...)
	}
	return refused, nil
}

// dropNode keeps a Node whose VM may be running, since its volumes would be given to others.
func (c Cluster) dropNode(ctx context.Context, object *corev1.Node) (bootstrap.Findings, error) {
	running, err := c.mayRun(ctx, object)
	if err != nil {
		return nil, err
	}
	if running == nil {
		return nil, deleteNode(ctx, c.Gate, c.Client, object)
	}
	return bootstrap.Findings{checks.NodeNameTaken.Finding(object.Name,
		"is the Node of the VM "+running.Path+" in the restored cluster, and that VM is not proved off",
		"power it off, and run `kubeadm-vsphere remove "+object.Name+"`; then restart the kubelet of any VM that has the name now")}, nil
}

// markStopped is for a node that has no kubeconfig. kubeadm does not join it while its Node is Ready, as the data says for minutes.
func (c Cluster) markStopped(ctx context.Context, name string) error {
	const patch = `{"status": {"conditions": [{"type": "Ready", "status": "Unknown", ` +
		`"reason": "` + fencing.ReasonRestored + `", "message": "It is yet to join."}]}}`
	return c.Gate.Do("mark Node "+name+" as not Ready", func() error {
		_, err := c.Client.CoreV1().Nodes().PatchStatus(ctx, name, []byte(patch))
		return kube.IgnoreNotFound(err)
	})
}

// mayRun returns the Node's VM, unless that is off or gone.
func (c Cluster) mayRun(ctx context.Context, object *corev1.Node) (*bootstrap.VM, error) {
	uuid := identity.BoundUUID(object)
	if uuid == "" {
		return nil, nil
	}
	found, err := c.FindVMs(ctx, uuid)
	if err != nil {
		return nil, err
	}
	if vm, state := stateOf(found, uuid); state != fencing.Deleted && state != fencing.PoweredOff {
		return vm, nil
	}
	return nil, nil
}

// dropMirrorPods comes before the joins, since kubeadm finds etcd by those pods.
func (c Cluster) dropMirrorPods(ctx context.Context, node string) error {
	return c.Gate.Do("delete the control plane's pods of "+node, func() error {
		pods := c.Client.CoreV1().Pods(metav1.NamespaceSystem)
		return pods.DeleteCollection(ctx, *metav1.NewDeleteOptions(0),
			metav1.ListOptions{LabelSelector: "tier=control-plane", FieldSelector: "spec.nodeName=" + node})
	})
}

func deleteNode(ctx context.Context, gate *change.Gate, client *kube.Client, object *corev1.Node) error {
	return gate.Do("delete Node "+object.Name, func() error {
		return kube.IgnoreNotFound(client.CoreV1().Nodes().Delete(ctx, object.Name, *metav1.NewPreconditionDeleteOptions(string(object.UID))))
	})
}

// AwaitKubelets waits for each of these nodes to renew its Lease. Until then, its being Ready is only what the snapshot says.
func (c Cluster) AwaitKubelets(ctx context.Context, names []string) (bootstrap.Findings, error) {
	var before *kube.Snapshot
	silent := names
	limited, cancel := wait.WithDefaultTimeout(ctx, heartbeatLimit)
	defer cancel()
	err := wait.Until(limited, time.Second, func(ctx context.Context) error {
		now, err := c.Client.Read(ctx, kube.Leases)
		if err == nil {
			err = now.Unread(kube.Leases)
		}
		if err != nil {
			return err
		}
		if before == nil {
			before = now
		}
		silent = lists.Filter(silent, func(name string) bool { return now.Heartbeat(name).Equal(before.Heartbeat(name)) })
		if len(silent) > 0 {
			return errors.New("not heard from: " + term.List(silent))
		}
		return nil
	})
	if before == nil || ctx.Err() != nil {
		return nil, err
	}
	return lists.Map(silent, func(name string) bootstrap.Finding {
		return checks.NodeUnready.Finding(name, "has a kubelet that has not reported to the restored cluster",
			"read `journalctl -u kubelet` there; `kubeadm-vsphere certs renew` mends a certificate that has expired")
	}), nil
}

// AwaitMembers waits until etcd has so many members with a vote, and all are healthy.
func (c Cluster) AwaitMembers(ctx context.Context, count int) error {
	return wait.For(ctx, func(ctx context.Context) error {
		members, err := etcd.InPod(c.Client, "").Health(ctx)
		if err != nil {
			return errors.Join(err, c.checkServingRequests(ctx))
		}
		healthy := lists.Filter(members, func(m etcd.Member) bool { return m.Healthy && !m.IsLearner })
		if len(members) != count || len(healthy) != count {
			return fmt.Errorf("etcd has %s, of which %d are healthy, and should have %d", term.Count(len(members), "member"), len(healthy), count)
		}
		return nil
	})
}

// checkServingRequests names the requests without which kubelets run no command in a pod.
func (c Cluster) checkServingRequests(ctx context.Context) error {
	requests, err := c.Client.CertificatesV1().CertificateSigningRequests().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil //nolint:nilerr // it only explains another error
	}
	return awaitingApproval(requests.Items)
}

func awaitingApproval(requests []certificatesv1.CertificateSigningRequest) error {
	var pending []string
	for _, request := range requests {
		if request.Spec.SignerName == certificatesv1.KubeletServingSignerName && len(request.Status.Conditions) == 0 {
			pending = append(pending, request.Name+" of "+request.Spec.Username)
		}
	}
	if len(pending) == 0 {
		return nil
	}
	return errors.New("a kubelet has no serving certificate until you run `kubectl certificate approve`; pending: " + term.List(pending))
}

// NotLookedAt has a warning for each Node, and each worker of the plan, that the restore has not reached.
func NotLookedAt(plan *bootstrap.Plan, objects []corev1.Node, answered []Answer) (findings bootstrap.Findings) {
	names := lists.Map(objects, func(object corev1.Node) string { return object.Name })
	down := lists.Filter(plan.LeftOut, func(node bootstrap.Node) bool { return node.VM.Down() })
	for _, node := range slices.Concat(plan.Nodes, down) {
		if !node.IsControlPlane() {
			names = lists.Union(names, cmp.Or(node.Name, node.VM.Name))
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(answered, func(a Answer) bool { return a.Name == name }) {
			findings = append(findings, checks.NotChecked.Finding(name, "was not reached, so it is not known to work in the restored cluster",
				"run `kubeadm-vsphere status` once it is back"))
		}
	}
	return findings
}
