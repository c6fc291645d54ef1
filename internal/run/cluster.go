package run

import (
	"cmp"
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

// kubeconfigNamed reports whether the run was told which API server to use.
func (c *Context) kubeconfigNamed() bool {
	return c.options.Kubeconfig != "" || c.options.KubeContext != "" || c.options.RESTConfig != nil
}

// connect makes no call yet. fallback is the kubeconfig to use if none is named; empty means kubectl's rules.
func (c *Context) connect(fallback string) (*kube.Client, error) {
	if c.options.RESTConfig != nil {
		return kube.ForConfig(c.options.RESTConfig)
	}
	return kube.Connect(cmp.Or(c.options.Kubeconfig, fallback), c.options.KubeContext)
}

// CheckKubeconfig finds a kubeconfig that cannot be used, so that it costs no login to vCenter first.
func (c *Context) CheckKubeconfig() error {
	_, err := c.connect("")
	return err
}

// guardConfig returns the cluster that the run is held to, or nil. A file that nobody
// named and that does not load may be another tool's, and stops no command that does not need it.
func (c *Context) guardConfig() (*bootstrap.Cluster, error) {
	cluster, err := c.OptionalConfig()
	if err != nil && !c.configNamed() {
		return nil, nil
	}
	return cluster, err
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
	return client, nil
}

// NodeCluster is Cluster on the node that is open. It uses the node's own best credentials unless others are named, and never
// follows $KUBECONFIG. With restarting it first waits for the API server, which a run that was cut short may have restarted.
func (c *Context) NodeCluster(ctx context.Context, restarting bool) (client *kube.Client, err error) {
	if c.kubeconfigNamed() {
		client, err = c.connect("")
	} else {
		client, err = node.Connect(c.host)
	}
	if err == nil && restarting {
		err = client.AwaitReady(ctx)
	}
	switch {
	case err != nil:
	case c.self != nil:
		err = identity.CheckCluster(ctx, client, c.plan, c.self.Name)
	case c.kubeconfigNamed():
		err = node.CheckMember(ctx, c.host, client)
	}
	if err != nil {
		return nil, err
	}
	return client, nil
}

// NodeClusterAs is NodeCluster with one of the node's kubeconfigs, for a command that needs just that identity.
func (c *Context) NodeClusterAs(ctx context.Context, kubeconfig string) (*kube.Client, error) {
	if c.kubeconfigNamed() {
		return c.NodeCluster(ctx, false)
	}
	path, err := c.host.Resolve(kubeconfig)
	if err != nil {
		return nil, err
	}
	return c.connect(path)
}

// Dump reads the output of kubectl get for a dry run, and refuses that of another cluster than the loaded cluster.yaml's.
func (c *Context) Dump(path string) (*kube.Snapshot, error) {
	objects, err := kube.ReadDump(path)
	if err != nil {
		return nil, err
	}
	return objects, identity.CheckSettings(objects, c.config, path)
}

// Snapshot reads a dump if one is named, and otherwise the API server. It is for commands that change nothing, and takes any cluster.
func (c *Context) Snapshot(ctx context.Context, dump string, kinds ...kube.Kind) (*kube.Snapshot, error) {
	if dump != "" {
		return kube.ReadDump(dump)
	}
	objects, _, err := c.NodeSnapshot(ctx, "", kinds...)
	return objects, err
}

// NodeSnapshot is Snapshot on a machine that may be the node ownNode, whose credentials serve where kubectl would find none.
func (c *Context) NodeSnapshot(ctx context.Context, ownNode string, kinds ...kube.Kind) (_ *kube.Snapshot, onlyOwn bool, _ error) {
	client, err := c.connect("")
	if err != nil && ownNode != "" && !c.kubeconfigNamed() {
		client, err = node.Connect(c.host)
	}
	if err != nil {
		return nil, false, err
	}
	defer c.Progress.Working("Reading the cluster")()
	return client.ReadVisible(ctx, ownNode, kinds...)
}
