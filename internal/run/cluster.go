package run

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

// NamesKubeconfig reports whether the run was told which API server to use.
func (o Options) NamesKubeconfig() bool {
	return o.Kubeconfig != "" || o.KubeContext != "" || o.RESTConfig != nil
}

// connect makes no call yet. fallback is the kubeconfig to use if none is named; empty means kubectl's rules.
func (c *Context) connect(fallback string) (*kube.Client, error) {
	if config := cmp.Or(c.admin, c.options.RESTConfig); config != nil {
		return kube.ForConfig(config)
	}
	return kube.Connect(cmp.Or(c.options.Kubeconfig, fallback), c.options.KubeContext)
}

// CheckKubeconfig finds a kubeconfig that cannot be used, so that it costs no login to vCenter first.
// It is for a run that will call [Context.Cluster].
func (c *Context) CheckKubeconfig() error {
	c.willConnect = true
	_, err := c.connect("")
	return err
}

// guardConfig returns the cluster that the run is held to, or nil. A cluster.yaml
// that nobody named counts unless it is another tool's, and the files that it names are not needed.
func (c *Context) guardConfig() (_ *bootstrap.Cluster, err error) {
	if c.configNamed() || c.config != nil {
		return c.Config()
	}
	if text, unread := input.ReadFile(defaultConfig); unread == nil && bytes.Contains(text, []byte(path.Dir(bootstrap.APIVersion)+"/")) {
		c.config, err = bootstrap.Parse(defaultConfig, text)
	}
	return c.config, err
}

// Cluster connects to the cluster that the run will change. It refuses another than that of cluster.yaml, where there is one.
func (c *Context) Cluster(ctx context.Context) (*kube.Client, error) {
	cluster, err := c.guardConfig()
	if err != nil {
		return nil, err
	}
	client, err := c.connect("")
	if err != nil || cluster == nil {
		return client, err
	}
	if err := identity.CheckCluster(ctx, client, cmp.Or(c.plan, &bootstrap.Plan{Cluster: cluster}), ""); err != nil {
		return nil, err
	}
	c.noteTwins(ctx, client)
	return client, nil
}

// ClusterByVMs is Cluster for a run that may read vCenter, and does so if nothing cheaper shows which cluster this is.
func (c *Context) ClusterByVMs(ctx context.Context) (*kube.Client, error) {
	client, err := c.Cluster(ctx)
	if !errors.Is(err, identity.ErrUnproved) || c.plan != nil {
		return client, err
	}
	if _, unplanned := c.Plan(ctx); diag.IsInput(unplanned) {
		return nil, err // without a login, say, the refusal stands
	} else if unplanned != nil {
		return nil, unplanned
	}
	return c.Cluster(ctx)
}

// NodeAccess says how [Context.NodeCluster] connects.
type NodeAccess struct {
	// Restarting waits for the API server first, which a run that was cut short may have restarted.
	Restarting bool
	// ByRole keeps a planned worker from using an admin.conf that somebody has left on it.
	ByRole bool
}

// NodeCluster is Cluster on the open node. It uses the node's own best credentials unless others are named, and never $KUBECONFIG.
func (c *Context) NodeCluster(ctx context.Context, access NodeAccess) (client *kube.Client, err error) {
	switch {
	case c.options.NamesKubeconfig():
		client, err = c.connect("")
	case access.ByRole:
		client, err = c.self.Client()
	default:
		client, err = node.Connect(c.host)
	}
	if err == nil && access.Restarting {
		err = client.AwaitReady(ctx)
	}
	switch {
	case err != nil:
	case c.self != nil:
		err = identity.CheckCluster(ctx, client, c.plan, c.self.Name)
	default:
		err = node.CheckMember(ctx, c.host, client)
	}
	if err != nil {
		return nil, err
	}
	return client, nil
}

// NodeClusterAs is NodeCluster with one of the node's kubeconfigs, for a command that needs just that identity.
func (c *Context) NodeClusterAs(ctx context.Context, kubeconfig string) (*kube.Client, error) {
	if c.options.NamesKubeconfig() {
		return c.NodeCluster(ctx, NodeAccess{})
	}
	local, err := c.host.Resolve(kubeconfig)
	if err != nil {
		return nil, err
	}
	return c.connect(local)
}

// Dump reads the output of kubectl get for a dry run, and refuses that of another cluster than the loaded cluster.yaml's.
func (c *Context) Dump(file string) (*kube.Snapshot, error) {
	objects, err := kube.ReadDump(file)
	if err != nil {
		return nil, err
	}
	return objects, identity.CheckSettings(objects, c.config, file)
}

// Snapshot reads a dump if one is named, and otherwise the API server's overview.
// It is for commands that change nothing, and takes any cluster.
func (c *Context) Snapshot(ctx context.Context, dump string, kinds ...kube.Kind) (*kube.Snapshot, error) {
	if dump != "" {
		return kube.ReadDump(dump)
	}
	client, err := c.connect("")
	if err != nil {
		return nil, err
	}
	defer c.Progress.Working("Reading the cluster")()
	return client.ReadOverview(ctx, kinds...)
}

// NodeSnapshot reads the API server on a machine that may be the node ownNode, whose credentials serve where kubectl would find none.
func (c *Context) NodeSnapshot(ctx context.Context, ownNode string, kinds ...kube.Kind) (_ *kube.Snapshot, onlyOwn bool, _ error) {
	client, err := c.connect("")
	if err != nil && ownNode != "" && !c.options.NamesKubeconfig() {
		client, err = node.Connect(c.host)
	}
	if err != nil {
		return nil, false, err
	}
	defer c.Progress.Working("Reading the cluster")()
	return client.ReadVisible(ctx, ownNode, kinds...)
}
