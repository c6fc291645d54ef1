package lab

import (
	"context"
	"os"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// hypervisor carries out, one at a time, what vCenter's clients and the clones' guests ask for.
type hypervisor struct {
	turn    sync.Mutex
	stopped bool
}

func (h *hypervisor) do(work func(T)) error {
	h.turn.Lock()
	defer h.turn.Unlock()
	if h.stopped {
		return ErrInterrupted
	}
	return attempt(context.Background(), work)
}

// stop waits for what is under way, which could otherwise boot a machine that nobody halts.
func (h *hypervisor) stop() {
	h.turn.Lock()
	defer h.turn.Unlock()
	h.stopped = true
}

// followVCenter does to a machine what a client has done to its VM.
func (l *Lab) followVCenter(_ *vcsim.Server, event vcsim.Event, vm vcsim.VM) error {
	return l.hypervisor.do(func(t T) {
		node := l.nodeOf(vm)
		switch {
		case node == nil && event == vcsim.PoweredOn && vm.ExtraConfig[templateKey] != "":
			l.addClone(t, vm).switchOn(t)
		case node == nil: // a namesake, or a clone that never ran
		case event == vcsim.PoweredOn:
			node.switchOn(t)
		case event == vcsim.PoweredOff:
			node.Crash(t)
		case event == vcsim.Destroyed:
			node.Crash(t)
			node.forget(t)
			must(t, os.RemoveAll(node.dir))
		}
	})
}

func (l *Lab) nodeOf(vm vcsim.VM) *Node {
	for _, node := range l.Nodes() {
		if node.UUID == vm.UUID {
			return node
		}
	}
	return nil
}
