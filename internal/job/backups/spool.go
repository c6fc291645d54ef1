package backups

import (
	"context"
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

const (
	snapshotFile = backup.SpoolDir + "/etcd.db"
	// OutgoingFile is an archive that waits for the workstation, which removes it.
	OutgoingFile = backup.SpoolDir + "/outgoing.tar.gz"
)

// takeSpool waits until no other backup is under way. It clears the folder of a backup's files, and so does release.
func takeSpool(ctx context.Context, h *host.Host) (release func(), _ error) {
	if err := h.Mkdir(backup.SpoolDir, 0o700); err != nil {
		return nil, err
	}
	local, err := h.Resolve(backup.SpoolDir)
	if err != nil {
		return nil, err
	}
	folder, err := os.Open(local)
	if err != nil {
		return nil, err
	}
	err = wait.For(ctx, func(context.Context) error {
		err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) {
			return errors.New("another backup is under way")
		}
		return wait.Permanent(err)
	})
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	clearSpool(h)
	return func() {
		clearSpool(h)
		_ = folder.Close()
	}, nil
}

// clearSpool leaves what it cannot remove to the next backup.
func clearSpool(h *host.Host) {
	entries, _ := h.ReadDir(backup.SpoolDir)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, path.Base(snapshotFile)) || archive.PartialOf(name) != "" {
			_ = h.Remove(path.Join(backup.SpoolDir, name))
		}
	}
}
