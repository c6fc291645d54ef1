package change

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile replaces a file atomically and durably, making its folder if need be.
// A file that already has that content and mode is left alone. A dry run prints the content.
func (g *Gate) WriteFile(path string, content []byte, mode fs.FileMode) error {
	if unchanged(path, content, mode) {
		return nil
	}
	if g.DryRun {
		g.report("%s", describeWrite(path, content))
		return nil
	}
	return g.replaceFile(path, content, mode, 0o755)
}

// WriteUnprinted is WriteFile for a file that may hold a password among other settings. A dry run prints only its name.
func (g *Gate) WriteUnprinted(path string, content []byte, mode fs.FileMode) error {
	if g.DryRun && !unchanged(path, content, mode) {
		g.report("write %s", path)
		return nil
	}
	return g.WriteFile(path, content, mode)
}

// WriteSecret is WriteFile for content that only the owner may read and no dry run may print.
func (g *Gate) WriteSecret(path string, content []byte) error {
	if unchanged(path, content, 0o600) {
		return nil
	}
	if g.DryRun {
		g.report("write %s (secret, not shown)", path)
		return nil
	}
	return g.replaceFile(path, content, 0o600, 0o700)
}

// Remove removes a file, or a folder with all in it. What does not exist is no error.
func (g *Gate) Remove(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return g.Do("remove "+path, func() error {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		return syncPath(filepath.Dir(path))
	})
}

// Mkdir makes a folder and its parents.
func (g *Gate) Mkdir(path string, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	return g.Do("make the folder "+path, func() error { return os.MkdirAll(path, mode) })
}

func unchanged(path string, content []byte, mode fs.FileMode) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode() != mode || info.Size() != int64(len(content)) {
		return false
	}
	current, err := os.ReadFile(path)
	return err == nil && bytes.Equal(current, content)
}

func (g *Gate) replaceFile(path string, content []byte, mode, folderMode fs.FileMode) error {
	// Renaming over a link would cut it, and over a device would destroy it.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("write %s: it is not a regular file", path)
	}
	// The dot and the suffix hide it from the kubelet, in its manifests and its drop-ins.
	folder := filepath.Dir(path)
	staged := filepath.Join(folder, "."+filepath.Base(path)+stagedSuffix)
	defer func() { _ = os.Remove(staged) }()

	err := g.step("stage "+path, func() error {
		if err := os.MkdirAll(folder, folderMode); err != nil {
			return err
		}
		_ = os.Remove(staged) // left by a run that was killed
		return createFile(staged, content, mode, true)
	})
	if err == nil {
		err = g.step("commit "+path, func() error { return os.Rename(staged, path) })
	}
	if err == nil {
		err = syncPath(folder)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

const stagedSuffix = ".staged"

func createFile(path string, content []byte, mode fs.FileMode, durable bool) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err == nil && durable {
		// What a node keeps must not depend on the caller's umask.
		err = errors.Join(file.Chmod(mode), file.Sync())
	}
	return errors.Join(err, file.Close())
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
