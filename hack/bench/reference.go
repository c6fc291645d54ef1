package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	"golang.org/x/sync/errgroup"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/stopwatch"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// reference is what a plain govmomi client does between its login and its logout.
type reference func(context.Context, *govmomi.Client, *vcsim.Server) error

func timed(work reference) client {
	return func(ctx context.Context, sim *vcsim.Server) (sample, error) {
		start := time.Now()
		address := &url.URL{Scheme: "https", Host: sim.Address(), Path: "/sdk", User: url.UserPassword(vcsim.User, vcsim.Password)}
		c, err := govmomi.NewClient(ctx, address, true)
		if err == nil {
			err = errors.Join(work(ctx, c, sim), c.Logout(ctx))
		}
		return sample{Usage: stopwatch.Usage{Time: time.Since(start)}}, err
	}
}

// readInBulk fetches about the least that a render needs, and drops it.
func readInBulk(ctx context.Context, c *govmomi.Client, _ *vcsim.Server) error {
	for folder, properties := range map[string][]string{
		"/dc1": {"config.uuid", "guest.hostName"},
		nodesFolder: {
			"name", "parent", "config.template", "config.version", "config.flags.diskUuidEnabled",
			"guest.net", "guest.toolsRunningStatus", "runtime.host", "runtime.powerState",
		},
	} {
		root, err := object.NewSearchIndex(c.Client).FindByInventoryPath(ctx, folder)
		if err != nil {
			return err
		}
		vms, err := view.NewManager(c.Client).CreateContainerView(ctx, root.Reference(), []string{"VirtualMachine"}, true)
		if err != nil {
			return err
		}
		filter := types.PropertyFilterSpec{
			PropSet:   []types.PropertySpec{{Type: "VirtualMachine", PathSet: properties}},
			ObjectSet: []types.ObjectSpec{{Obj: vms.Reference(), Skip: new(true), SelectSet: []types.BaseSelectionSpec{vms.TraversalSpec()}}},
		}
		const pageSize = 1000
		request := types.RetrieveProperties{SpecSet: []types.PropertyFilterSpec{filter}}
		if _, err := c.PropertyCollector().RetrieveProperties(ctx, request, pageSize); err != nil {
			return err
		}
	}
	return nil
}

// lookUpEach finds the nodes' VMs one by one, eight at a time.
func lookUpEach(nodes int) reference {
	return func(ctx context.Context, c *govmomi.Client, sim *vcsim.Server) error {
		var lookups errgroup.Group
		lookups.SetLimit(8)
		for i := range nodes {
			lookups.Go(func() error { return lookUp(ctx, c, sim.UUID(fmt.Sprint(nodesFolder, "/node-", i+1))) })
		}
		return lookups.Wait()
	}
}

// lookUp makes the calls with which the vSphere cloud provider finds a node, which reads the VM twice.
func lookUp(ctx context.Context, c *govmomi.Client, uuid string) error {
	if _, err := c.SessionManager.UserSession(ctx); err != nil {
		return err
	}
	datacenter, err := find.NewFinder(c.Client, false).Datacenter(ctx, "dc1")
	if err != nil {
		return err
	}
	vm, err := object.NewSearchIndex(c.Client).FindByUuid(ctx, datacenter, uuid, true, nil)
	if err != nil || vm == nil {
		return errors.Join(fmt.Errorf("no VM has the UUID %s", uuid), err)
	}
	read := func() error {
		return c.RetrieveOne(ctx, vm.Reference(), []string{"config", "guest", "summary"}, &mo.VirtualMachine{})
	}
	return errors.Join(read(), read())
}
