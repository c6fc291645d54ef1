package host

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// ErrLocked says that another command is changing the node.
var ErrLocked = errors.New("another kubeadm-vsphere command is changing this node")

// Flock takes the file lock behind the kubelet trial's Lock, which is what commands call. It does not
// wait. holder names the command for those that it keeps out. A dry run takes no lock.
func (h *Host) Flock(holder string) (unlock func(), err error) {
	if h.Gate.DryRun {
		return func() {}, nil
	}
	if err := h.Mkdir(StateDir, 0o700); err != nil {
		return nil, err
	}
	path, err := h.Resolve(LockFile)
	if err != nil {
		return nil, err
	}
	// Children inherit the descriptor, so a kubeadm that outlives a killed run still keeps the next one out.
	descriptor, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", LockFile, err)
	}
	file := os.NewFile(uintptr(descriptor), path)

	if err := unix.Flock(descriptor, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = file.Close()
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("lock %s: %w", LockFile, err)
		}
		other, _ := h.ReadFile(LockFile)
		held := fmt.Errorf("%w: %s is held by %.100q or by a program that it started", ErrLocked, LockFile, bytes.TrimSpace(other))
		return nil, diag.WithFix(held, "wait until that has ended")
	}
	// The note is a courtesy: the lock holds without it.
	if file.Truncate(0) == nil {
		_, _ = fmt.Fprintf(file, "%s (process %d)\n", holder, os.Getpid())
	}
	return sync.OnceFunc(func() {
		_ = unix.Flock(descriptor, unix.LOCK_UN)
		_ = file.Close()
	}), nil
}
