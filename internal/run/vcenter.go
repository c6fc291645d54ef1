package run

import (
	"context"
	"errors"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// LogIn logs in to all the cluster's vCenters at once, each with its own trust and account. The caller closes the sessions.
func (c *Context) LogIn(ctx context.Context, cluster *bootstrap.Cluster) (_ vcenter.Sessions, err error) {
	// Prompts come first, one at a time, and a wrong file stops the run before any login.
	accounts := make([]bootstrap.Account, len(cluster.VCenters))
	authorities := make([][]byte, len(cluster.VCenters))
	for i, server := range cluster.VCenters {
		if authorities[i], err = c.Authorities(cluster, i); err != nil {
			return nil, err
		}
		if accounts[i], err = c.Accounts.Reader(cluster, server); err != nil {
			return nil, err
		}
	}

	defer c.Progress.Working("Logging in to vCenter")()
	sessions, errs := make(vcenter.Sessions, len(accounts)), make([]error, len(accounts))
	var connecting sync.WaitGroup
	for i, server := range cluster.VCenters {
		connecting.Go(func() { sessions[i], errs[i] = vcenter.Connect(ctx, server, authorities[i], accounts[i]) })
	}
	connecting.Wait()
	if err := errors.Join(errs...); err != nil {
		sessions.Close()
		return nil, err
	}
	return sessions, nil
}

// Authorities returns the content of a vCenter's caFile, of which a bundle has only the addons' copy.
func (c *Context) Authorities(cluster *bootstrap.Cluster, index int) ([]byte, error) {
	switch name := cluster.VCenters[index].CAFile; {
	case name == "":
		return nil, nil
	case c.options.Bundle == "":
		return cluster.Source.Read(name)
	}
	return c.bundle.Authorities(index)
}

// Discover reads a cluster's topology from its vCenters, with the addons' privileges where CSI needs them.
func (c *Context) Discover(ctx context.Context, cluster *bootstrap.Cluster, query vcenter.Query) (*bootstrap.Topology, error) {
	sessions, err := c.LogIn(ctx, cluster)
	if err != nil {
		return nil, err
	}
	defer sessions.Close()
	return c.discover(ctx, sessions, cluster, query)
}

func (c *Context) discover(
	ctx context.Context, sessions vcenter.Sessions, cluster *bootstrap.Cluster, query vcenter.Query,
) (_ *bootstrap.Topology, err error) {
	if cluster.CSI != nil {
		if query.Addons, err = c.Accounts.Addons(cluster); err != nil {
			return nil, err
		}
	}
	defer c.Progress.Working("Reading vCenter")()
	return sessions.Discover(ctx, cluster, query)
}

// FindVMs looks up VMs by BIOS UUID in every vCenter of the cluster.yaml that is loaded.
func (c *Context) FindVMs(ctx context.Context, uuids ...string) (*bootstrap.Topology, error) {
	sessions, err := c.LogIn(ctx, c.config)
	if err != nil {
		return nil, err
	}
	defer sessions.Close()
	return sessions.Find(ctx, uuids...)
}
