package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// ErrNoForwarding says that a node's sshd opens no TCP connections for its users.
var ErrNoForwarding = errors.New("its sshd allows no TCP forwarding")

const dialLimit = 5 * time.Second

// Dial gives ssh -W one end of a socket pair, so that the other is a real connection, with deadlines.
func (m *sshMachine) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := m.acquire(ctx)
	if err != nil {
		return nil, err
	}
	near, far, err := socketPair()
	if err != nil {
		m.fleet.release(conn)
		return nil, err
	}
	defer far.Close()

	lifetime, kill := context.WithCancel(context.WithoutCancel(ctx))
	forwarded := &forward{Conn: near, kill: kill}
	opened, exited := make(chan struct{}), make(chan struct{})
	setOpened := sync.OnceFunc(func() { close(opened) })
	cmd := sshCommand(lifetime, "ssh", conn.sharedArgs("-v", "-W", address)...)
	cmd.Stdin, cmd.Stdout = far, far
	cmd.Stderr = &lineWriter{onLine: func(line string) {
		if strings.Contains(line, "master session id") { // ssh's only word that the node has connected
			setOpened()
		}
	}}
	before := conn.said.count()
	if err = cmd.Start(); err != nil {
		m.fleet.release(conn)
		return nil, errors.Join(err, forwarded.Close())
	}
	go func() {
		_ = cmd.Wait()
		m.fleet.release(conn)
		close(exited)
	}()

	select {
	case <-opened:
	case <-exited:
	case <-ctx.Done():
	case <-time.After(dialLimit):
	}
	if isClosed(opened) {
		return forwarded, nil
	}
	var reason error = syscall.ETIMEDOUT
	if isClosed(exited) {
		reason = dialFailure(conn, before)
	}
	kill()
	_ = near.Close()
	return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("connect from %s to %s: %w", m.node.Name, address, reason))
}

// dialFailure finds the reason among the lines of the shared ssh, which alone is told it.
func dialFailure(conn *connection, linesBefore int) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = wait.Until(ctx, 10*time.Millisecond, func(context.Context) error { // without the line, the reason stays unknown
		if conn.said.count() == linesBefore && !conn.ended() {
			return errLost
		}
		return nil
	})
	reason := strings.ToLower(conn.said.find("open failed"))
	switch {
	case conn.ended() || conn.said.count() == linesBefore:
		return errLost
	case strings.Contains(reason, "administratively prohibited"):
		return diag.WithFix(ErrNoForwarding, "set AllowTcpForwarding there, or run this on a machine that reaches that address")
	}
	for _, known := range []syscall.Errno{syscall.ECONNREFUSED, syscall.EHOSTUNREACH, syscall.ENETUNREACH} {
		if strings.Contains(reason, known.Error()) {
			return known
		}
	}
	return errors.New(conn.said.find("open failed"))
}

func socketPair() (near net.Conn, far *os.File, _ error) {
	syscall.ForkLock.RLock() // macOS cannot make a socket close-on-exec in one step
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	file, far := os.NewFile(uintptr(pair[0]), "ssh"), os.NewFile(uintptr(pair[1]), "ssh")
	defer file.Close()
	if near, err = net.FileConn(file); err != nil {
		return nil, nil, errors.Join(err, far.Close())
	}
	return near, far, nil
}

// forward is a connection through ssh.
type forward struct {
	net.Conn
	kill func()
}

func (f *forward) Close() error {
	time.AfterFunc(closeLimit, f.kill) // it ends by itself once all is sent, unless the other side holds on
	return f.Conn.Close()
}
