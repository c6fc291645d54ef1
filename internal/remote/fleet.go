package remote

import (
	"context"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const (
	// By default an sshd drops connections once ten are logging in, and a jump host sees them all.
	maxJumpLogins   = 8
	maxDirectLogins = 64
	maxUploads      = 8
	// maxIdle bounds the ssh processes of a large cluster. A machine whose connection was closed opens another.
	maxIdle = 128
)

var errClosed = errors.New("the run has ended, and its SSH connections with it")

// Fleet is the SSH connections of one run. It is safe for concurrent use. Close it afterwards.
type Fleet struct {
	cluster *bootstrap.Cluster
	ask     func(question string, secret bool) (string, error)
	// unattended overrides ask.
	unattended atomic.Bool
	// findProgram returns the program for Linux on an architecture.
	findProgram func(arch string) (*program, error)

	maxIdle                                   int
	jumpLogins, directLogins, uploads, asking slots

	mu       sync.Mutex
	closed   bool
	machines map[string]*sshMachine
	programs map[string]func() (*program, error)
	// users counts what is running on each connection, and idle lists those with none, the oldest first.
	users map[*connection]int
	idle  []*connection
	// folder holds the pinned host keys and the control sockets. Nothing else may use those, since a shared connection checks no host key.
	folder string
	files  int

	unnamedMu sync.Mutex
	unnamed   settings
}

// NewFleet makes no connection yet. ask is nil where there is nobody to vouch for a host key.
func NewFleet(cluster *bootstrap.Cluster, ask func(question string, secret bool) (string, error)) *Fleet {
	return &Fleet{
		cluster: cluster, ask: ask, findProgram: findProgram, maxIdle: maxIdle,
		jumpLogins: make(slots, maxJumpLogins), directLogins: make(slots, maxDirectLogins),
		uploads: make(slots, maxUploads), asking: make(slots, 1),
		machines: map[string]*sshMachine{}, programs: map[string]func() (*program, error){}, users: map[*connection]int{},
	}
}

// StopAsking has the fleet go on as if there were nobody to vouch for a host key.
func (f *Fleet) StopAsking() { f.unattended.Store(true) }

// Open returns a node's machine. Unless ctx has ended, a failure is a [*bootstrap.Refusal] with one finding about the node.
func (f *Fleet) Open(ctx context.Context, node bootstrap.Node) (Machine, error) {
	f.mu.Lock()
	machine := f.machines[node.Name]
	if machine == nil {
		machine = newMachine(f, node)
		f.machines[node.Name] = machine
	}
	f.mu.Unlock()
	if machine.facts.Load() != nil {
		return machine, nil
	}
	conn, err := machine.acquire(ctx)
	if err != nil {
		return nil, err
	}
	f.release(conn)
	return machine, nil
}

// Forget ends a node's connection and drops all that is known of it, a failure too. The next Open starts afresh,
// with the node that it is given. Call it when the VM was started or replaced, and use no earlier [Machine] of it afterwards.
func (f *Fleet) Forget(name string) {
	f.mu.Lock()
	machine := f.machines[name]
	delete(f.machines, name)
	f.mu.Unlock()
	if machine == nil {
		return
	}
	done, _ := machine.connecting.take(context.Background()) // a login that is under way has a limit of its own
	defer done()
	if f.drop(machine.conn) {
		machine.conn.close()
	}
}

// Close ends every connection, which removes the temporary copies of the program. A command that still runs on a node goes on.
func (f *Fleet) Close() {
	f.mu.Lock()
	open := slices.Collect(maps.Keys(f.users))
	f.closed, f.idle = true, nil
	clear(f.users)
	f.mu.Unlock()

	var closing sync.WaitGroup
	for _, conn := range open {
		closing.Go(conn.close)
	}
	closing.Wait()
	_ = os.RemoveAll(f.folder)
}

// add takes in a new connection, which is in use. It reports false after Close.
func (f *Fleet) add(conn *connection) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed {
		f.users[conn] = 1
	}
	return !f.closed
}

// drop gives up a connection, and reports whether it is still to be closed.
func (f *Fleet) drop(conn *connection) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, open := f.users[conn]
	delete(f.users, conn)
	f.idle = slices.DeleteFunc(f.idle, func(other *connection) bool { return other == conn })
	return open
}

// reuse marks a connection as in use, unless it has ended.
func (f *Fleet) reuse(conn *connection) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, open := f.users[conn]; !open || conn.ended() {
		return false
	}
	f.users[conn]++
	f.idle = slices.DeleteFunc(f.idle, func(other *connection) bool { return other == conn })
	return true
}

func (f *Fleet) release(conn *connection) {
	var oldest *connection
	f.mu.Lock()
	if f.users[conn] == 1 {
		f.idle = append(f.idle, conn)
	}
	if f.users[conn] > 0 {
		f.users[conn]--
	}
	if len(f.idle) > f.maxIdle {
		oldest, f.idle = f.idle[0], f.idle[1:]
		delete(f.users, oldest)
	}
	f.mu.Unlock()
	if oldest != nil {
		oldest.close()
	}
}

// A socket's path has about 100 bytes, of which ssh needs 17, and ssh expands % and splits at spaces.
var shortPlainPath = regexp.MustCompile(`^/[\w./-]{1,50}$`)

// newPath returns an unused path in the run's private folder.
func (f *Fleet) newPath() (_ string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return "", errClosed
	}
	if f.folder == "" {
		parent := os.TempDir()
		if !shortPlainPath.MatchString(parent) {
			parent = "/tmp"
		}
		if f.folder, err = os.MkdirTemp(parent, "kv-ssh-"); err != nil {
			return "", err
		}
	}
	f.files++
	return f.folder + "/" + strconv.Itoa(f.files), nil
}

// program finds and hashes each architecture's program once.
func (f *Fleet) program(arch string) (*program, error) {
	f.mu.Lock()
	find := f.programs[arch]
	if find == nil {
		find = sync.OnceValues(func() (*program, error) { return f.findProgram(arch) })
		f.programs[arch] = find
	}
	f.mu.Unlock()
	return find()
}

// slots bounds how many do something at once.
type slots chan struct{}

func (s slots) take(ctx context.Context) (giveBack func(), _ error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	select {
	case s <- struct{}{}:
		return func() { <-s }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
