package change

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A refill in place stages the new content in workFolder/new. From the moment that workFolder/old
// exists, the new content is complete and checked, and whoever finds the two finishes the move.
const workFolder = ".kubeadm-vsphere" + stagedSuffix

func (r *refilling) inPlace() error {
	work := filepath.Join(r.dir, workFolder)
	old := filepath.Join(work, "old")
	err := r.gate.stageTree(filepath.Join(work, "new"), r.names, r.tree)
	if err == nil {
		err = r.gate.step("commit "+r.dir, func() error {
			if err := r.check(); err != nil {
				return err
			}
			return os.Mkdir(old, 0o755)
		})
	}
	if err != nil {
		_ = os.RemoveAll(work)
		return err
	}
	var dropped []string
	for name := range r.checked {
		if name != "." && filepath.Dir(name) == "." && !exists(filepath.Join(work, "new", name)) {
			dropped = append(dropped, name)
		}
	}
	if err := r.gate.moveIn(r.dir, r.Marker, dropped); err != nil {
		return err
	}
	return r.retire(old, work)
}

// moveIn puts each staged entry in the place of the old one, and moves the dropped ones out.
// The old marker goes first and the new one comes last. It can be repeated after a failure.
func (g *Gate) moveIn(dir, marker string, dropped []string) error {
	staged, old := filepath.Join(dir, workFolder, "new"), filepath.Join(dir, workFolder, "old")
	entries, err := os.ReadDir(staged)
	if err != nil || len(entries) == 0 {
		return err
	}
	move := func(name, from, to string) {
		from, to = filepath.Join(from, name), filepath.Join(to, name)
		if err == nil && exists(from) {
			err = g.step("move "+from, func() error { return os.Rename(from, to) })
		}
	}
	move(marker, dir, old)
	for _, name := range dropped {
		move(name, dir, old)
	}
	for _, entry := range entries {
		if entry.Name() != marker {
			move(entry.Name(), dir, old)
			move(entry.Name(), staged, dir)
		}
	}
	move(marker, staged, dir)
	return err
}

// FinishRefill completes a refill in place that was cut off, or clears away one that had changed nothing yet.
func (g *Gate) FinishRefill(dir, marker string) error {
	if !exists(filepath.Join(dir, workFolder)) {
		return nil
	}
	return g.Do("finish an earlier write of "+dir, func() error {
		unlock, err := lockDir(dir)
		if err != nil {
			return err
		}
		defer unlock()
		return finishInPlace(dir, marker)
	})
}

func finishInPlace(dir, marker string) error {
	work := filepath.Join(dir, workFolder)
	if exists(filepath.Join(work, "old")) && exists(filepath.Join(work, "new", marker)) {
		if err := (&Gate{}).moveIn(dir, marker, nil); err != nil {
			return err
		}
	}
	return os.RemoveAll(work)
}

// lockDir keeps two refills apart. A file system that cannot lock a folder goes without.
func lockDir(dir string) (unlock func(), _ error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		_ = folder.Close()
		return nil, fmt.Errorf("another run is writing it; try again when that has ended: %w", err)
	}
	return func() { _ = folder.Close() }, nil
}
