package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// retryAfter keeps a node that is down from costing its time-out again for each caller.
const retryAfter = 15 * time.Second

// sshMachine is a [Machine]. After a lost connection it logs in again, and has the VM prove itself again.
type sshMachine struct {
	fleet *Fleet
	node  bootstrap.Node
	// facts is from the last login, and from InstallProgram.
	facts atomic.Pointer[facts]

	// connecting guards the rest.
	connecting slots
	conn       *connection
	failure    error
	failedAt   time.Time
}

func newMachine(fleet *Fleet, node bootstrap.Node) *sshMachine {
	return &sshMachine{fleet: fleet, node: node, connecting: make(slots, 1)}
}

// acquire returns a live connection, which the caller gives to [Fleet.release].
func (m *sshMachine) acquire(ctx context.Context) (*connection, error) {
	done, err := m.connecting.take(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if m.conn != nil && m.fleet.reuse(m.conn) {
		return m.conn, nil
	}
	if m.failure != nil && (time.Since(m.failedAt) < retryAfter || isAboutIdentity(m.failure)) {
		return nil, m.failure
	}

	conn, err := m.fleet.logIn(ctx, m.node)
	if err != nil {
		err = unreachable(ctx, m.node, err)
		if ctx.Err() == nil {
			m.failure, m.failedAt = err, time.Now()
		}
		return nil, err
	}
	if !m.fleet.add(conn) {
		conn.close()
		return nil, errClosed
	}
	m.conn = conn
	m.facts.Store(&conn.facts)
	return conn, nil
}

// isAboutIdentity picks the failures that waiting does not mend, and that a person is not asked about twice.
func isAboutIdentity(err error) bool {
	refusal, refused := errors.AsType[*bootstrap.Refusal](err)
	return refused && refusal.Findings[0].Check != checks.HostUnreachable.ID
}

// run is [connection.run], with a finding for a lost connection.
func (m *sshMachine) run(ctx context.Context, conn *connection, call call) (outcome, error) {
	result, err := conn.run(ctx, call)
	if errors.Is(err, errLost) {
		return result, refuse(checks.HostUnreachable.Finding(m.node.Name, err.Error(),
			"see that the VM runs, and run this again. A command that had begun there goes on to its end, and the next run waits for it"))
	}
	return result, err
}

const statusMissing = 44

var readScript = fmt.Sprintf(`[ -e "$1" ] || [ -h "$1" ] || exit %d
[ -f "$1" ] || { echo "not a regular file" >&2; exit 1; }
cat <"$1"`, statusMissing)

func (m *sshMachine) ReadFile(ctx context.Context, name string) ([]byte, error) {
	conn, err := m.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer m.fleet.release(conn)
	result, err := m.run(ctx, conn, call{script: newScript("read", readScript, name)})
	switch {
	case err != nil:
		return nil, err
	case result.status == statusMissing:
		return nil, &fs.PathError{Op: "read", Path: m.node.Name + ":" + name, Err: fs.ErrNotExist}
	case result.status != 0:
		return nil, fmt.Errorf("read %s:%s: %s", m.node.Name, name, result.said)
	}
	return result.printed, nil
}
