package run

import (
	"context"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

type opener = func(context.Context, bootstrap.Node) (remote.Machine, error)

type machinesKey struct{}

// WithMachines returns a context in which every run gets its machines from open, and never starts ssh. It is for tests.
func WithMachines(ctx context.Context, open func(context.Context, bootstrap.Node) (remote.Machine, error)) context.Context {
	return context.WithValue(ctx, machinesKey{}, open)
}

// machines is the nodes that a run has reached.
type machines struct {
	mu       sync.Mutex
	fleet    *remote.Fleet
	standIns map[string]remote.Machine
}

func (m *machines) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fleet != nil {
		m.fleet.Close()
	}
}

// Machine reaches a planned node over SSH, until Close. It is safe for concurrent use, and bounds the logins itself.
// A failure is a [*bootstrap.Refusal] with one finding about the node, which is not noted.
func (c *Context) Machine(ctx context.Context, node bootstrap.Node) (remote.Machine, error) {
	if open, ok := ctx.Value(machinesKey{}).(opener); ok {
		return c.machines.standIn(ctx, node, open)
	}
	fleet, err := c.fleet()
	if err != nil {
		return nil, err
	}
	return fleet.Open(ctx, node)
}

// ForgetMachine drops the connection to a node, or the failure to make one, so that the next use starts anew.
func (c *Context) ForgetMachine(name string) {
	c.machines.mu.Lock()
	defer c.machines.mu.Unlock()
	delete(c.machines.standIns, name)
	if c.machines.fleet != nil {
		c.machines.fleet.Forget(name)
	}
}

// RefuseUnknownHosts has every later login fail on an unknown host key, where it would have asked. Open connections stay.
func (c *Context) RefuseUnknownHosts() {
	if fleet, err := c.fleet(); err == nil { // otherwise every login fails
		fleet.StopAsking()
	}
}

func (c *Context) fleet() (*remote.Fleet, error) {
	c.machines.mu.Lock()
	defer c.machines.mu.Unlock()
	if c.machines.fleet == nil {
		cluster, err := c.Config()
		if err != nil {
			return nil, err
		}
		c.machines.fleet = remote.NewFleet(cluster, c.options.Ask)
	}
	return c.machines.fleet, nil
}

func (m *machines) standIn(ctx context.Context, node bootstrap.Node, open opener) (remote.Machine, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if machine, opened := m.standIns[node.Name]; opened {
		return machine, nil
	}
	machine, err := open(ctx, node)
	if err != nil {
		return nil, err
	}
	if m.standIns == nil {
		m.standIns = map[string]remote.Machine{}
	}
	m.standIns[node.Name] = machine
	return machine, nil
}
