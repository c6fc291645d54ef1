package run

import (
	"context"
	"errors"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

// StandIn takes the place of the running machine in tests. The Before of its host's gate becomes the run's.
type StandIn struct {
	Host *host.Host
	// Settle is how long a restarted kubelet or static pod must stay healthy.
	Settle  time.Duration
	Runtime staticpod.Runtime
}

type standInKey struct{}

// WithStandIn returns a context in which every run works on the stand-in.
func WithStandIn(ctx context.Context, standIn StandIn) context.Context {
	return context.WithValue(ctx, standInKey{}, standIn)
}

// Host opens this machine, or the copy of a node's files in root, for reading.
func (c *Context) Host(ctx context.Context, root string) (_ *host.Host, err error) {
	if standIn, ok := ctx.Value(standInKey{}).(StandIn); ok && root == "" {
		c.Gate.Before, c.settle, c.runtime = standIn.Host.Gate.Before, standIn.Settle, standIn.Runtime
		c.host = &host.Host{Root: standIn.Host.Root, Gate: c.Gate, Machine: standIn.Host.Machine}
		return c.host, nil
	}
	c.host, err = host.Open(root, c.Gate)
	return c.host, err
}

// OpenPlannedNode opens the node that the run will change, and then find in a plan. It needs root.
func (c *Context) OpenPlannedNode(ctx context.Context, root string) (*host.Host, error) {
	h, err := c.Host(ctx, root)
	if err != nil {
		return nil, err
	}
	return h, node.NeedRoot(h)
}

// OpenNode is OpenPlannedNode for a run that has no plan. It refuses a node
// of another cluster than that of cluster.yaml, where there is one, or of the named kubeconfig.
func (c *Context) OpenNode(ctx context.Context, root string) (*host.Host, error) {
	h, err := c.OpenPlannedNode(ctx, root)
	if err != nil || !h.Live() {
		return h, err
	}
	if err := c.checkJoined(ctx); err != nil || !c.options.NamesKubeconfig() {
		return h, err
	}
	// These commands work with the API server down. NodeCluster checks again before anything is sent to it.
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	if _, err := c.NodeCluster(ctx, NodeAccess{}); isRefusal(err) {
		return nil, err
	}
	return h, nil
}

// probeLimit is how long a guard waits for an API server that the command does not need.
const probeLimit = 15 * time.Second

func isRefusal(err error) bool {
	_, refused := errors.AsType[*bootstrap.Refusal](err)
	return refused
}

// checkJoined asks the API server only if the node knows it by another address than the endpoint, as behind a local proxy.
func (c *Context) checkJoined(ctx context.Context) error {
	cluster, err := c.guardConfig()
	if cluster == nil {
		return err
	}
	refusal := identity.CheckJoined(node.Server(c.host), cluster)
	if refusal == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	client, err := node.ConnectAsKubelet(c.host)
	if err == nil && identity.CheckCluster(ctx, client, &bootstrap.Plan{Cluster: cluster}, "") == nil {
		return nil
	}
	return refusal
}

// Identify finds the open node in the checked plan, with its files where the release has a bundle. name, if given, must agree.
func (c *Context) Identify(ctx context.Context, name string) (*node.Local, error) {
	rendered, err := c.OptionalBundle(ctx)
	if err != nil {
		return nil, err
	}
	self := &node.Local{Host: c.host, Cluster: c.config, Progress: c.Progress}
	if self.Node, err = node.Identify(c.host, c.plan, name); err != nil {
		return nil, err
	}
	if rendered != nil {
		if self.Files, err = rendered.Node(self.Name); err != nil {
			return nil, err
		}
	}
	c.self = self
	return self, nil
}

// Trial changes the open node's kubelet.
func (c *Context) Trial() reconfig.Trial {
	return reconfig.Trial{Service: kubelet.Service{Host: c.host, Settle: c.settle}, Progress: c.Progress}
}

// StaticPods changes the open node's control plane. To do more than undo, the node must be identified.
func (c *Context) StaticPods() staticpod.Trial {
	trial := staticpod.Trial{Host: c.host, Progress: c.Progress, Runtime: c.runtime, Settle: c.settle}
	if c.self != nil {
		trial.Node = c.self.Name
	}
	return trial
}

// LockNode holds the open node's lock until Close. It first undoes a change to the
// kubelet or the control plane that was cut off. undone says that the kubelet had one.
func (c *Context) LockNode(ctx context.Context, holder string) (undone bool, err error) {
	unlock, undone, err := c.Trial().Lock(ctx, holder)
	if err != nil {
		return undone, err
	}
	c.Defer(unlock)
	if c.host.Live() {
		_, err = c.StaticPods().UndoPending(ctx)
	}
	return undone, err
}
