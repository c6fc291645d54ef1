package serve

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
)

const (
	// turnFile is locked for the whole of a run that waits, which takes the node's own lock only once it is under way.
	turnFile  = "/run/kubeadm-vsphere-run.lock"
	turnLimit = 30 * time.Minute
)

// awaitTurn waits until no other such run is going on, and the node's lock is free.
func (s Session) awaitTurn(ctx context.Context) (giveUp func(), _ error) {
	turn, err := os.OpenFile(turnFile, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	go func() {
		_, _ = io.Copy(io.Discard, s.In)
		abandon(errors.New("the connection was lost"))
	}()
	ctx, cancel := wait.WithDefaultTimeout(ctx, turnLimit)
	defer cancel()

	var announced string
	err = wait.Until(ctx, 250*time.Millisecond, func(context.Context) error {
		holder, err := s.holder(turn)
		switch {
		case err != nil:
			return wait.Permanent(err)
		case holder == "" && announced != "":
			return wait.Permanent(context.Cause(ctx)) // nothing starts for a connection that is gone
		case holder == "":
			return nil
		case holder != announced:
			s.Progress.Printf("Waiting for %s, which is changing this node", holder)
			announced = holder
		}
		return diag.WithFix(fmt.Errorf("%s is still changing this node", holder), "wait until that has ended, or end it there")
	})
	if err != nil {
		return nil, errors.Join(err, turn.Close())
	}
	return func() { _ = turn.Close() }, nil
}

// holder names what is in the way. If nothing is, the turn is taken.
func (s Session) holder(turn *os.File) (string, error) {
	earlier, err := tryLock(turn, unix.LOCK_EX)
	if err != nil || earlier != "" {
		return earlier, err // a look at the node's lock could make that run fail to take it
	}
	if turn.Truncate(0) == nil { // the note is a courtesy
		_, _ = turn.WriteAt(fmt.Appendf(nil, "%s (process %d)\n", s.Name, os.Getpid()), 0)
	}
	lock, err := os.Open(wellknown.LockFile)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer lock.Close()
	return tryLock(lock, unix.LOCK_SH)
}

// tryLock returns the note of whoever holds the file's lock, or takes it and returns nothing.
func tryLock(file *os.File, how int) (holder string, _ error) {
	err := unix.Flock(int(file.Fd()), how|unix.LOCK_NB)
	if !errors.Is(err, unix.EWOULDBLOCK) {
		return "", err
	}
	note, _ := io.ReadAll(io.NewSectionReader(file, 0, 100)) // it is held with or without one
	return cmp.Or(string(bytes.TrimSpace(note)), "another command"), nil
}
