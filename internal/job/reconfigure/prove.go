package reconfigure

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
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
	var proofs []proof
	if manifest := p.newManifest(controlplane.APIServer); manifest != nil {
		proofs = append(proofs, n.serverAdmits(manifest))
	}
	proofs = append(proofs, n.endpointAdmits)
	for _, component := range []controlplane.Component{controlplane.ControllerManager, controlplane.Scheduler} {
		if manifest := p.newManifest(component); manifest != nil && manifest.Args().Value("leader-elect") != "false" {
			proofs = append(proofs, n.hasLeader(manifest))
		}
	}
	return proofs
}

// newManifest is nil for a component that does not restart.
func (p *Plan) newManifest(component controlplane.Component) *controlplane.Manifest {
	at := slices.IndexFunc(p.trial.Pods, func(file kubelet.File) bool { return file.Path == component.Path() })
	if at < 0 {
		return nil
	}
	manifest, _ := controlplane.ParseManifest(component, p.trial.Pods[at].Content) // the comparison has parsed it
	return manifest
}

// serverAdmits catches a change that leaves this node's API server healthy, and shuts
// administrators out or shows them other data. At the endpoint, another could answer for it.
func (n *Node) serverAdmits(manifest *controlplane.Manifest) proof {
	const tries = 30
	failed := 0
	return func(ctx context.Context) error {
		config := rest.CopyConfig(n.Client.Config)
		if endpoint, err := url.Parse(config.Host); err == nil {
			config.ServerName = cmp.Or(config.ServerName, endpoint.Hostname())
		}
		config.Host, config.Dial = "https://"+n.addressOf(manifest), n.Dial
		client, err := kube.ForConfig(config)
		if err == nil {
			_, err = client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		}
		if err == nil {
			return nil
		}
		failed++
		err = fmt.Errorf("the new API server does not show its administrator this Node: %w", err)
		if failed >= tries {
			return wait.Permanent(err)
		}
		return err
	}
}

func (n *Node) addressOf(apiServer *controlplane.Manifest) string {
	return controlplane.APIServerAddress(apiServer.Args(), n.IPs[0].String())
}

// endpointAdmits catches a change that takes the endpoint's address away.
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

// AwaitMirrors lets the API server learn of this node's pods, which is what the next control plane's turn, and doctor, go by.
func (n *Node) AwaitMirrors(ctx context.Context) error {
	if n.Host.Gate.DryRun {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, watchRecovery)
	defer cancel()
	manifests, err := controlplane.ReadManifests(n.Host)
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		name, trial := manifest.Pod.Name+"-"+n.Name, manifest.Pod.Annotations[staticpod.TrialAnnotation]
		err := wait.For(limited, func(ctx context.Context) error {
			pod, err := n.Client.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
			if err == nil && (pod.Annotations[staticpod.TrialAnnotation] != trial || !kube.PodReady(pod)) {
				return fmt.Errorf("the API server does not show %s as Ready", name)
			}
			return err
		})
		if err != nil && ctx.Err() == nil {
			n.Progress.Printf("going on, though: %v", err)
			break
		}
	}
	return context.Cause(ctx)
}
