package run

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Survey reads afresh, under one login, the topology and what the first vCenter has of the things that machines names.
// The run's own topology stays as it is.
func (c *Context) Survey(ctx context.Context) (*bootstrap.Topology, *vcenter.Site, error) {
	cluster, err := c.Config()
	if err != nil {
		return nil, nil, err
	}
	account, err := c.Accounts.Machines(cluster)
	if err != nil {
		return nil, nil, err
	}
	sessions, err := c.LogIn(ctx, cluster)
	if err != nil {
		return nil, nil, err
	}
	defer sessions.Close()
	topology, err := c.discover(ctx, sessions, cluster, vcenter.Query{})
	if err != nil {
		return nil, nil, err
	}
	defer c.Progress.Working("Reading templates, hosts and networks")()
	site, err := sessions[0].Site(ctx, cluster, account)
	return topology, site, err
}

// UseTopology has the next plan made from this topology.
func (c *Context) UseTopology(topology *bootstrap.Topology) {
	c.topology, c.plan, c.bundle, c.checked = topology, nil, nil, false
}

// Writer logs in with the account that may change VMs, once and until Close. It is the only way from a workflow to such a change.
func (c *Context) Writer(ctx context.Context) (*vcenter.Writer, error) {
	if c.writer != nil {
		return c.writer, nil
	}
	cluster, err := c.Config()
	if err != nil {
		return nil, err
	}
	authorities, err := c.Authorities(cluster, 0)
	if err != nil {
		return nil, err
	}
	account, err := c.Accounts.Machines(cluster)
	if err != nil {
		return nil, err
	}
	access := vcenter.Access{Server: cluster.VCenters[0], Authorities: string(authorities), Account: account}
	writer, err := access.ConnectWriter(ctx, cluster, c.Gate)
	if err != nil {
		return nil, err
	}
	c.writer = writer
	c.Defer(writer.Close)
	return writer, nil
}
