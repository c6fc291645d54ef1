package reconfigure

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

// proofLimit leaves time for two elections of a leader, so that a component which fails only as the leader is seen to keep exiting.
const proofLimit = 3 * time.Minute

// proof says why something does not hold yet.
type proof = func(context.Context) error

func awaitAll(ctx context.Context, proofs []proof) error {
	ctx, cancel := context.WithTimeout(ctx, proofLimit)
	defer cancel()
	for _, holds := range proofs {
		if err := wait.For(ctx, holds); err != nil {
			return err
		}
	}
	return nil
}

// proofsOf lists what must hold beyond each pod's own probes.
func (n *Node) proofsOf(p *Plan) []proof {
	proofs := []proof{n.endpointAdmits}
	for _, component := range []controlplane.Component{controlplane.ControllerManager, controlplane.Scheduler} {
		for _, file := range p.trial.Pods {
			manifest, err := controlplane.ParseManifest(component, file.Content)
			if err == nil && file.Path == component.Path() && manifest.Args().Value("leader-elect") != "false" {
				proofs = append(proofs, n.hasLeader(manifest))
			}
		}
	}
	return proofs
}

// endpointAdmits catches a change that leaves the API server healthy, and shuts its administrators out or takes its address away.
func (n *Node) endpointAdmits(ctx context.Context) error {
	if _, err := n.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("the cluster's endpoint does not serve its administrator: %w", err)
	}
	return nil
}

// hasLeader holds once one process, on any control plane, has kept the lead. A component does its work, and so may fail, only then.
func (n *Node) hasLeader(manifest *controlplane.Manifest) proof {
	args := manifest.Args()
	leases := n.Client.CoordinationV1().Leases(cmp.Or(args.Value("leader-elect-resource-namespace"), metav1.NamespaceSystem))
	var holder string
	var since time.Time
	return func(ctx context.Context) error {
		lease, err := leases.Get(ctx, cmp.Or(args.Value("leader-elect-resource-name"), string(manifest.Component)), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if spec := lease.Spec; spec.HolderIdentity != nil && spec.RenewTime != nil {
			if *spec.HolderIdentity != holder {
				holder, since = *spec.HolderIdentity, spec.RenewTime.Time
			}
			if spec.RenewTime.Sub(since) >= n.Trial.SettleTime() {
				return nil
			}
		}
		return fmt.Errorf("no %s keeps the lead", manifest.Component)
	}
}

// awaitMirrors lets the API server learn of the new pods, which is what the next control plane's turn, and doctor, go by.
func (n *Node) awaitMirrors(ctx context.Context, p *Plan) error {
	if n.Host.Gate.DryRun {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	manifests, err := controlplane.ReadManifests(n.Host)
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		if !p.restarts(manifest.Component.Path()) {
			continue
		}
		name, trial := manifest.Pod.Name+"-"+n.Name, manifest.Pod.Annotations[staticpod.TrialAnnotation]
		err := wait.For(limited, func(ctx context.Context) error {
			pod, err := n.Client.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
			if err == nil && (pod.Annotations[staticpod.TrialAnnotation] != trial || !kube.PodReady(pod)) {
				return fmt.Errorf("the API server does not show %s as Ready", name)
			}
			return err
		})
		if err != nil && ctx.Err() == nil {
			n.Progress.Printf("%s is healthy, but: %v", manifest.Pod.Name, err)
		}
	}
	return context.Cause(ctx)
}
