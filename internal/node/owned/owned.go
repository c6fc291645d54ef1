// Package owned writes files among a host's own, and tells those that are still as this tool wrote them from their owner's.
package owned

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// record holds the SHA-256 of each file by its path. During a write it holds two, and so covers whichever content a kill leaves.
var record = host.State[map[string][]string]{Name: "written.json", Version: 1}

// Header starts a file whose comments begin with #.
const Header = "# Written by kubeadm-vsphere, which leaves this file alone once you have edited it.\n"

// File is a file as it was read.
type File struct {
	Path    string
	Content []byte
	Exists  bool
	// Ours says that the content is what this tool wrote.
	Ours bool
}

// Foreign reports whether somebody else has written or changed the file.
func (f File) Foreign() bool { return f.Exists && !f.Ours }

// Read reads a file, which need not exist.
func Read(h *host.Host, path string) (File, error) {
	content, err := h.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return File{Path: path}, nil
	} else if err != nil {
		return File{}, err
	}
	digests, _, err := record.Read(h)
	return File{Path: path, Content: content, Exists: true, Ours: slices.Contains(digests[path], digest(content))}, err
}

// Write replaces a file, and records it as this tool's.
func Write(h *host.Host, path string, content []byte) error {
	if err := update(h, path, func(known []string) []string { return lists.Union(known, digest(content)) }); err != nil {
		return err
	}
	if err := h.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	return update(h, path, func([]string) []string { return []string{digest(content)} })
}

// Remove removes a file and its record.
func Remove(h *host.Host, path string) error {
	if err := h.Remove(path); err != nil {
		return err
	}
	return update(h, path, func([]string) []string { return nil })
}

func update(h *host.Host, path string, edit func([]string) []string) error {
	digests, _, err := record.Read(h)
	if err != nil {
		return err
	}
	if digests == nil {
		digests = map[string][]string{}
	}
	digests[path] = edit(digests[path])
	if len(digests[path]) == 0 {
		delete(digests, path)
	}
	return record.Write(h, digests)
}

func digest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
