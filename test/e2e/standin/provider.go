package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/vmware/govmomi/vim25/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"
)

const (
	providerName  = "vsphere"
	lookupTimeout = time.Minute
)

// provider answers the controllers' questions from vCenter. Of upstream's cache it keeps only which VMs are in it.
type provider struct {
	config   *config
	release  release
	mutex    sync.Mutex
	vcenters []*vcenter
	// found holds the provider ID of each VM that a look-up has found, with its addresses.
	found sets.Set[string]
}

func newProvider(config *config, secrets secretSource, release release) *provider {
	p := &provider{config: config, release: release, found: sets.New[string]()}
	for _, e := range config.endpoints() {
		p.vcenters = append(p.vcenters, &vcenter{endpoint: e, secrets: secrets, account: url.UserPassword(e.User, e.Password)})
	}
	return p
}

// nodeAdded looks a Node's VM up by its system UUID, once.
func (p *provider) nodeAdded(ctx context.Context, node *corev1.Node) {
	ctx, done := p.begin(ctx)
	defer done()
	_, _, err := p.lookUp(ctx, func(all []machine) (machine, error) { return withUUID(all, node.Status.NodeInfo.SystemUUID) })
	if err != nil {
		klog.Errorf("error discovering node %s: %v", node.Name, err)
	}
}

func (p *provider) nodeDeleted(ctx context.Context, node *corev1.Node) {
	_, done := p.begin(ctx)
	defer done()
	p.found.Delete(providerID(swapBytes(node.Status.NodeInfo.SystemUUID)))
}

func providerID(uuid string) string { return providerName + "://" + strings.ToLower(uuid) }

func (p *provider) InstanceMetadata(ctx context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	ctx, done := p.begin(ctx)
	defer done()
	// After nodeAdded, only the questions about a Node that is not Ready can mend this.
	if id := node.Spec.ProviderID; id != "" && p.release.needsEarlierLookUp() && !p.found.Has(strings.ToLower(id)) {
		return nil, fmt.Errorf("cannot find node with providerID %s in nodeUUIDMap", id)
	}
	vm, addresses, err := p.discover(ctx, node)
	if err != nil {
		return nil, err
	}
	place, err := vm.place(ctx, p.config.Labels)
	if err != nil {
		return nil, err
	}
	summary := vm.Summary.Config
	return &cloudprovider.InstanceMetadata{
		ProviderID:    providerID(summary.Uuid),
		InstanceType:  fmt.Sprintf("vsphere-vm.cpu-%d.mem-%dgb.os-linux", summary.NumCpu, summary.MemorySizeMB/1024),
		NodeAddresses: addresses,
		Region:        place.region,
		Zone:          place.zone,
	}, nil
}

// InstanceExists says no, which deletes the Node, only when vCenter answered and the VM was not there.
func (p *provider) InstanceExists(ctx context.Context, node *corev1.Node) (bool, error) {
	ctx, done := p.begin(ctx)
	defer done()
	_, _, err := p.discover(ctx, node)
	if _, keep := os.LookupEnv("SKIP_NODE_DELETION"); errors.Is(err, errNoVM) && !keep {
		return false, nil
	}
	return err == nil, err
}

func (p *provider) InstanceShutdown(ctx context.Context, node *corev1.Node) (bool, error) {
	ctx, done := p.begin(ctx)
	defer done()
	vm, _, err := p.discover(ctx, node)
	return err == nil && vm.Runtime.PowerState != types.VirtualMachinePowerStatePoweredOn, err
}

// begin gives one question at a time the use of the sessions.
func (p *provider) begin(ctx context.Context) (context.Context, func()) {
	p.mutex.Lock()
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	return ctx, func() {
		cancel()
		p.mutex.Unlock()
	}
}

// discover finds a Node's VM. Every question fails for a VM without guest data, as a powered-off one is.
func (p *provider) discover(ctx context.Context, node *corev1.Node) (machine, []corev1.NodeAddress, error) {
	return p.lookUp(ctx, func(all []machine) (machine, error) { return findMachine(node, all) })
}

func (p *provider) lookUp(ctx context.Context, pick func([]machine) (machine, error)) (machine, []corev1.NodeAddress, error) {
	var all []machine
	for _, v := range p.vcenters {
		machines, err := v.machines(ctx)
		if err != nil {
			return machine{}, nil, err
		}
		all = append(all, machines...)
	}
	vm, err := pick(all)
	if err != nil {
		return machine{}, nil, err
	}
	static, err := staticAddresses(vm.Config)
	if err != nil {
		return machine{}, nil, err
	}
	addresses, err := chooseAddresses(vm.Guest, static, vm.vcenter.IPFamilies, p.config.Nodes)
	if err == nil {
		p.found.Insert(providerID(vm.Summary.Config.Uuid))
	}
	return vm, addresses, err
}

// The rest of cloudprovider.Interface: only InstancesV2 is offered.

func (p *provider) InstancesV2() (cloudprovider.InstancesV2, bool)                  { return p, true }
func (*provider) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}
func (*provider) Instances() (cloudprovider.Instances, bool)                        { return nil, false }
func (*provider) Zones() (cloudprovider.Zones, bool)                                { return nil, false }
func (*provider) LoadBalancer() (cloudprovider.LoadBalancer, bool)                  { return nil, false }
func (*provider) Clusters() (cloudprovider.Clusters, bool)                          { return nil, false }
func (*provider) Routes() (cloudprovider.Routes, bool)                              { return nil, false }
func (*provider) ProviderName() string                                              { return providerName }
func (*provider) HasClusterID() bool                                                { return true }
