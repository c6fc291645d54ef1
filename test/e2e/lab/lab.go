// Package lab runs real kubeadm nodes on one Linux machine, beside a simulated vCenter.
//
// Each node is systemd, containerd and a kubelet in namespaces of its own. A workstation holds the network together
// and has no link to the outside. Nothing has a name on the host, so any number of labs can run at once, and all of
// them end with the test process. docs/testing.md has the picture.
//
// Methods take the test because a shared lab outlives the test that made it. They fail that test on any error.
// Session runs a lab outside a test.
package lab

import (
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// Lab is a private network with a workstation, a vCenter, an image registry and any number of nodes.
type Lab struct {
	// Workstation has kubeadm-vsphere, kubectl, Ansible and the vCenter account in its environment.
	Workstation *Machine
	// VCenter is the simulator, at https://vcenter.lab.test.
	VCenter *vcsim.Server

	dir        *workDir
	registry   *http.Server
	hypervisor hypervisor
	// hasTemplates is set by NewWithTemplates. trustsClones gives the workstation each host key that a clone publishes.
	hasTemplates, trustsClones bool

	mutex    sync.Mutex
	nodes    map[string]*Node
	machines []*Machine
	// numbered counts the nodes that got their addresses from the lab, as all but clones do.
	numbered int
	hosts    map[string]netip.Addr
	servers  []*http.Server

	bareMutex sync.Mutex
	bare      *bareServices
}

// New starts a lab without nodes, and removes it when the test ends.
func New(t T) *Lab {
	t.Helper()
	return (&Lab{}).startForTest(t)
}

func (l *Lab) startForTest(t T) *Lab {
	t.Helper()
	t.Cleanup(func() { must(t, l.close()) })
	l.start(t, t.Name())
	t.Cleanup(func() { l.afterTest(t) })
	return l
}

func (l *Lab) start(t T, name string) {
	t.Helper()
	buildPrograms(t)
	l.nodes, l.hosts = map[string]*Node{}, map[string]netip.Addr{}
	l.dir = newWorkDir(t, name)
	l.startWorkstation(t)
	l.startRegistry(t)
	l.startVCenter(t)
	if l.hasTemplates {
		l.prepareForClones(t)
	}
}

// Node returns the node that was last added under a name. A clone is one from its first power-on.
func (l *Lab) Node(t T, name string) *Node {
	t.Helper()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	node, ok := l.nodes[name]
	if !ok {
		t.Fatalf("the lab has no node %s; it has %v", name, slices.Sorted(maps.Keys(l.nodes)))
	}
	return node
}

// Nodes returns the nodes that have not been destroyed, in order of name.
func (l *Lab) Nodes() []*Node {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var nodes []*Node
	for _, name := range slices.Sorted(maps.Keys(l.nodes)) {
		nodes = append(nodes, l.nodes[name])
	}
	return nodes
}

func (l *Lab) close() error {
	l.hypervisor.stop()
	var errs []error
	for _, machine := range slices.Backward(l.machines) {
		errs = append(errs, machine.halt())
	}
	for _, server := range l.servers {
		errs = append(errs, server.Close())
	}
	if l.registry != nil {
		errs = append(errs, l.registry.Close())
	}
	if l.VCenter != nil {
		l.VCenter.Close()
	}
	if l.dir != nil {
		errs = append(errs, l.dir.remove())
	}
	return errors.Join(errs...)
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
