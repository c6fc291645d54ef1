package recovery

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

const (
	// freshLimit is the greatest age of the evidence for a power-off.
	freshLimit = 15 * time.Second
	// fenceLimit covers the login, the last judgement and the power-off. The watcher makes no report meanwhile.
	fenceLimit = 45 * time.Second
)

// readNodes reads what a pass needs. With fencing that includes the heartbeats, and a failure begins every count again.
func (w *Watcher) readNodes(ctx context.Context) (*kube.Snapshot, error) {
	kinds, measuring := []kube.Kind{kube.Nodes, kube.VolumeAttachments}, w.fencing.on.Load()
	if measuring {
		kinds = append(kinds, kube.Leases)
	}
	cluster, err := w.Client.Read(ctx, kinds...)
	if err == nil {
		err = cluster.Unread(kinds...)
	}
	if err == nil && measuring {
		w.heartbeats.Observe(cluster, w.clock())
	} else {
		w.heartbeats = fencing.Heartbeats{}
	}
	if err != nil {
		cluster = nil
	}
	w.lastRead, w.situation = cluster, nil
	return cluster, err
}

func (w *Watcher) clock() time.Time {
	if w.now != nil {
		return w.now()
	}
	return time.Now()
}

// readSituation completes the last reading of the nodes, once.
func (w *Watcher) readSituation(ctx context.Context) (*fencing.Situation, error) {
	if w.situation != nil {
		return w.situation, nil
	}
	if w.lastRead == nil {
		return nil, errors.New("the nodes could not be read")
	}
	pods, err := w.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "tier=control-plane"})
	if err != nil {
		return nil, fmt.Errorf("list the control plane's pods: %w", err)
	}
	podsOf := func(component string) []corev1.Pod {
		return lists.Filter(pods.Items, func(pod corev1.Pod) bool { return pod.Labels["component"] == component })
	}
	shared, err := watchers.Read(ctx, w.Client)
	if err != nil {
		return nil, err
	}
	s := &fencing.Situation{
		Cluster: w.lastRead, Heartbeats: &w.heartbeats, Fenced: shared.FencedLately(w.clock()),
		APIServerPods: podsOf("kube-apiserver"), EtcdPods: podsOf("etcd"),
	}
	if s.Holders, err = clusterlock.Holders(ctx, w.Client); err != nil {
		return nil, err
	}
	s.Hostname, _ = os.Hostname() // the judgement refuses without it
	s.Addresses = ownAddresses()
	w.situation = s
	return s, nil
}

// ownAddresses returns none if they cannot be read, which the judgement refuses.
func ownAddresses() (own []netip.Addr) {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own
}

func (w *Watcher) judgePowerOff(e *fencing.Evidence, situation *fencing.Situation) *fencing.Verdict {
	w.heartbeats.ObserveNode(e)
	return fencing.JudgePowerOff(e, situation)
}

// fence handles a node that is down while its VM runs. Once the VM is off, a later pass recovers it like any other.
func (w *Watcher) fence(ctx context.Context, n *watchedNode, e *fencing.Evidence) error {
	situation, err := w.readSituation(ctx)
	if err != nil {
		return w.recordNotFenced(ctx, n, err)
	}
	v := w.judgePowerOff(e, situation)
	if err := v.Findings.Err(); err != nil {
		return w.recordNotFenced(ctx, n, err)
	}
	if len(v.Actions) == 0 {
		n.hung = true
		return w.recordEvent(ctx, n, corev1.EventTypeWarning, "FencingPending",
			fmt.Sprintf("VM %s runs; it is powered off once the node has been silent for %s", v.Path(), fencing.SilenceLimit))
	}

	// However this ends, the count begins again, so a power-off is never repeated at once.
	server, vm := v.Machine()
	silence := w.heartbeats.Silence(n.name).Round(time.Second)
	if err := w.powerOff(ctx, n.name, server, vm); err != nil {
		return w.recordNotFenced(ctx, n, err)
	}
	outcome := "was powered off"
	if w.Gate.DryRun {
		outcome = "would have been powered off"
	}
	return w.recordEvent(ctx, n, corev1.EventTypeWarning, "Fenced",
		fmt.Sprintf("VM %s %s, since the node held volumes and had been silent for %s", vm.Path, outcome, silence))
}

// powerOff writes the fencing down first, so that the next leader counts it whatever becomes of this one.
func (w *Watcher) powerOff(ctx context.Context, name, server string, vm bootstrap.VM) error {
	var judged time.Time
	// The Fencer reads the VM once more before it writes, and a slow vCenter leaves the node time to come back.
	gate := guarded(w.Gate, func() error {
		if w.clock().Sub(judged) > freshLimit {
			return fmt.Errorf("the evidence has become older than %s", freshLimit)
		}
		return nil
	})
	return w.fencing.use(ctx, server, gate, func(ctx context.Context, fencer *vcenter.Fencer) error {
		if err := watchers.Update(ctx, w.Client, w.Gate, func(status *watchers.Status) { status.NoteFenced(name, w.clock()) }); err != nil {
			return err
		}
		judged = w.clock()
		v, err := w.judgeAfresh(ctx, name)
		if err != nil {
			return err
		}
		if freshServer, freshVM := v.Machine(); len(v.Actions) == 0 || freshServer != server || freshVM.Ref != vm.Ref {
			return errors.New("the node or its VM has changed at the last moment")
		}
		return fencer.PowerOff(ctx, vm)
	})
}

// guarded returns a gate that also runs check, as the last thing before each real change.
func guarded(gate *change.Gate, check func() error) *change.Gate {
	if gate.DryRun {
		return gate
	}
	return &change.Gate{Before: func(step string) error {
		if gate.Before != nil {
			if err := gate.Before(step); err != nil {
				return err
			}
		}
		return check()
	}}
}

func (w *Watcher) judgeAfresh(ctx context.Context, name string) (*fencing.Verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, freshLimit)
	defer cancel()
	if _, err := w.readNodes(ctx); err != nil {
		return nil, err
	}
	situation, err := w.readSituation(ctx)
	if err != nil {
		return nil, err
	}
	return w.recovery(name).Judge(ctx, func(e *fencing.Evidence) *fencing.Verdict { return w.judgePowerOff(e, situation) })
}

// recordNotFenced passes on no error of fencing's, since recovery must go on. A rejection is of the login that reads, and ends the watcher.
func (w *Watcher) recordNotFenced(ctx context.Context, n *watchedNode, err error) error {
	if vcenter.IsRejected(err) {
		return err
	}
	if refused, ok := errors.AsType[*bootstrap.Refusal](err); ok {
		return w.recordEvent(ctx, n, corev1.EventTypeWarning, "FencingRefused", refused.Findings[len(refused.Findings)-1].Message)
	}
	return w.recordEvent(ctx, n, corev1.EventTypeWarning, "FencingFailed", err.Error())
}
