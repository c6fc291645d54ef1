// Package host is the machine that a node-side command works on: the running
// one, or a copy of a node's files. Paths are always written as on the node.
package host

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

// Host is a node's files and, where the node is running, its programs and network.
type Host struct {
	// Root is the folder that stands for /. Empty means / itself.
	Root string
	// Gate is what every write and every changing command passes.
	Gate *change.Gate
	// Machine is nil for a copy, of which only the files exist.
	Machine Machine

	// versions holds each program's by its path, after RememberVersions.
	versions map[string]*version.Version
}

// Open returns the copy in root or, if root is empty, the running machine.
func Open(root string, gate *change.Gate) (*Host, error) {
	if root == "" {
		return &Host{Gate: gate, Machine: running{}}, nil
	}
	absolute, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(absolute); err != nil || !info.IsDir() {
		return nil, diag.Problems{{
			File:    root,
			Message: "is not a folder",
			Fix:     "give --root the folder that holds the copy of a node's etc and var",
		}}
	}
	return &Host{Root: absolute, Gate: gate}, nil
}

// Live reports whether the node is running, and not only a copy of its files.
func (h *Host) Live() bool { return h.Machine != nil }

// Resolve returns where a path of the node is on this machine. In a copy it follows
// links as the node would, so that neither an absolute one nor ".." leads out.
func (h *Host) Resolve(name string) (string, error) {
	if h.Root == "" {
		return name, nil
	}
	resolved, err := securejoin.SecureJoin(h.Root, name)
	return resolved, asOnNode(name, err)
}

// resolveParent is Resolve without following a link in the last place.
func (h *Host) resolveParent(name string) (string, error) {
	name = path.Join("/", name)
	parent, err := h.Resolve(path.Dir(name))
	return filepath.Join(parent, path.Base(name)), err
}

// ReadFile reads a regular file as it is. The error for a missing one is [fs.ErrNotExist].
func (h *Host) ReadFile(name string) ([]byte, error) {
	return readAt(h.Resolve, name, func(local string) ([]byte, error) {
		info, err := os.Stat(local)
		switch {
		case err != nil:
			return nil, err
		case !info.Mode().IsRegular(): // opening a pipe would wait for ever
			return nil, &fs.PathError{Op: "read", Path: local, Err: errors.New("not a regular file")}
		case info.Size() > input.MaxFileSize:
			return nil, &fs.PathError{Op: "read", Path: local, Err: errors.New("file too large")}
		}
		data, err := os.ReadFile(local)
		if err != nil {
			return nil, err
		}
		if err := input.CheckEntries(name, data); err != nil {
			return nil, &fs.PathError{Op: "read", Path: local, Err: errors.New("it " + diag.AsProblems(err)[0].Message)}
		}
		return data, nil
	})
}

// ReadText is ReadFile for a file that a person may have saved: it gives UTF-8 with LF line ends.
func (h *Host) ReadText(name string) ([]byte, error) {
	data, err := h.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return input.Text(name, data)
}

// ReadDir lists a folder, sorted by name.
func (h *Host) ReadDir(name string) ([]fs.DirEntry, error) {
	return readAt(h.Resolve, name, os.ReadDir)
}

// Stat describes a file, following links.
func (h *Host) Stat(name string) (fs.FileInfo, error) { return readAt(h.Resolve, name, os.Stat) }

// Lstat describes a file or the link itself.
func (h *Host) Lstat(name string) (fs.FileInfo, error) {
	return readAt(h.resolveParent, name, os.Lstat)
}

// Readlink returns a link's target as it is written.
func (h *Host) Readlink(name string) (string, error) {
	return readAt(h.resolveParent, name, os.Readlink)
}

// Exists reports whether a file or folder can be seen.
func (h *Host) Exists(name string) bool {
	_, err := h.Stat(name)
	return err == nil
}

// WriteFile replaces a file atomically, through the gate.
func (h *Host) WriteFile(name string, content []byte, mode fs.FileMode) error {
	return changeAt(h.Resolve, name, func(local string) error { return h.Gate.WriteFile(local, content, mode) })
}

// WriteUnprinted is WriteFile for a file of which a dry run prints only the name.
func (h *Host) WriteUnprinted(name string, content []byte, mode fs.FileMode) error {
	return changeAt(h.Resolve, name, func(local string) error { return h.Gate.WriteUnprinted(local, content, mode) })
}

// WriteSecret is WriteFile for content that only root may read and no dry run may print.
func (h *Host) WriteSecret(name string, content []byte) error {
	return changeAt(h.Resolve, name, func(local string) error { return h.Gate.WriteSecret(local, content) })
}

// Mkdir makes a folder and its parents, through the gate.
func (h *Host) Mkdir(name string, mode fs.FileMode) error {
	return changeAt(h.Resolve, name, func(local string) error { return h.Gate.Mkdir(local, mode) })
}

// Remove removes a file, a link, or a folder with all in it, through the gate. What does not exist is no error.
func (h *Host) Remove(name string) error { return changeAt(h.resolveParent, name, h.Gate.Remove) }

func changeAt(resolve func(string) (string, error), name string, apply func(local string) error) error {
	local, err := resolve(name)
	if err != nil {
		return err
	}
	return apply(local)
}

func readAt[T any](resolve func(string) (string, error), name string, read func(string) (T, error)) (T, error) {
	local, err := resolve(name)
	if err != nil {
		var none T
		return none, err
	}
	value, err := read(local)
	return value, asOnNode(name, err)
}

// asOnNode makes an error name the path as the node knows it.
func asOnNode(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: pathErr.Op, Path: name, Err: pathErr.Err}
	}
	return err
}
