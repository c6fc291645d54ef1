package change

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// makeTwin makes an empty folder at twin that can take the place of dir, and reports whether it could. It is made
// inside dir and moved out, which fails for a mount point, and where the parent may not be written, as a swap would.
func makeTwin(dir, twin string) bool {
	inside := filepath.Join(dir, workFolder)
	if os.Mkdir(inside, 0o700) != nil {
		return false
	}
	if os.Rename(inside, twin) == nil && copyAttributes(dir, twin) == nil {
		return true
	}
	_, _ = os.Remove(inside), os.Remove(twin)
	return false
}

// copyAttributes copies owner, mode, and the extended attributes, which hold ACLs and security labels.
func copyAttributes(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if err := errors.Join(os.Chown(to, int(owner.Uid), int(owner.Gid)), os.Chmod(to, info.Mode())); err != nil {
		return err
	}
	wanted, inherited := extendedAttributes(from), extendedAttributes(to)
	for name := range inherited {
		if _, ok := wanted[name]; !ok {
			err = errors.Join(err, unix.Removexattr(to, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if value, ok := inherited[name]; !ok || value != wanted[name] {
			err = errors.Join(err, unix.Setxattr(to, name, []byte(wanted[name]), 0))
		}
	}
	return err
}

// extendedAttributes returns those that can be read. A file system may have none.
func extendedAttributes(path string) map[string]string {
	const largest = 64 << 10
	attributes, buffer := map[string]string{}, make([]byte, largest)
	size, err := unix.Listxattr(path, buffer)
	if err != nil {
		return attributes
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if size, err := unix.Getxattr(path, name, buffer); err == nil {
			attributes[name] = string(buffer[:size])
		}
	}
	return attributes
}
