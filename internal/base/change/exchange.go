package change

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// exchange swaps two folders, in one step where the file system can.
func exchange(staged, dir string) error {
	err := exchangeAtomically(staged, dir)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// NFS cannot. A kill between these renames leaves the old content beside the folder.
	aside := staged + ".old"
	if err := os.Rename(dir, aside); err != nil {
		return err
	}
	if err := os.Rename(staged, dir); err != nil {
		return errors.Join(err, os.Rename(aside, dir))
	}
	return os.Rename(aside, staged)
}

// abandonedBy reports whether the process that staged something is gone.
func abandonedBy(owner string) bool {
	pid, err := strconv.Atoi(owner)
	return err == nil && pid > 0 && (pid == os.Getpid() || errors.Is(unix.Kill(pid, 0), unix.ESRCH))
}
