package change

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// carryOver links what the tree keeps of the old folder into the staged one.
// A link, unlike a copy, has the same owner, mode and security label.
func carryOver(old, staged string, tree Tree) error {
	if _, err := os.Lstat(old); tree.Keep == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fs.WalkDir(os.DirFS(old), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		from, to := filepath.Join(old, name), filepath.Join(staged, name)
		if _, replaced := tree.Files[name]; replaced || !tree.Keep(name) {
			return nil
		}
		if entry.IsDir() {
			info, err := entry.Info()
			if err != nil {
				return err
			}
			return errors.Join(os.MkdirAll(to, 0o755), os.Chmod(to, info.Mode()))
		}
		if err := unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, to, 0); err != nil { // os.Link follows symbolic links on macOS
			return &fs.PathError{Op: "keep", Path: from, Err: err}
		}
		return nil
	})
}
