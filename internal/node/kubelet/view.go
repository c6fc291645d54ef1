package kubelet

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// File is the content that a node's file has, or is to have.
type File struct {
	Path    string `json:"path"`
	Content []byte `json:"content,omitempty"`
	// Absent says that there is no such file.
	Absent bool `json:"absent,omitempty"`
}

// ReadFile returns a node's file as it is now, which may be absent.
func ReadFile(node *host.Host, name string) (File, error) {
	content, err := node.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return File{Path: name, Absent: true}, nil
	}
	return File{Path: name, Content: content}, err
}

// IsOn reports whether the node's file is as given.
func (f File) IsOn(node *host.Host) (bool, error) {
	now, err := ReadFile(node, f.Path)
	return err == nil && now.Absent == f.Absent && (f.Absent || bytes.Equal(now.Content, f.Content)), err
}

// view is a node's files as they would be after some edits.
type view struct {
	node  *host.Host
	edits []File
	// minor is the release of the kubelet that reads them, or 0.
	minor int
}

func (v view) with(files ...File) view {
	v.edits = slices.Clone(v.edits)
	for _, file := range files {
		v.edits = append(slices.DeleteFunc(v.edits, func(f File) bool { return f.Path == file.Path }), file)
	}
	return v
}

func (v view) ReadFile(name string) ([]byte, error) {
	for _, file := range v.edits {
		if file.Path == name && file.Absent {
			return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
		} else if file.Path == name {
			return file.Content, nil
		}
	}
	// A link to /dev/null masks a unit or a drop-in.
	if target, _ := v.node.Readlink(name); target == "/dev/null" {
		return nil, nil
	}
	return v.node.ReadFile(name)
}

func (v view) ReadDir(folder string) ([]fs.DirEntry, error) {
	entries, err := v.node.ReadDir(folder)
	for _, file := range v.edits {
		if path.Dir(file.Path) != folder {
			continue
		}
		name := path.Base(file.Path)
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
		if file.Absent {
			continue
		}
		entries = append(entries, plannedFile(name))
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// plannedFile is the folder entry of a file that is not written yet.
type plannedFile string

func (f plannedFile) Name() string             { return string(f) }
func (plannedFile) IsDir() bool                { return false }
func (plannedFile) Type() fs.FileMode          { return 0 }
func (plannedFile) Info() (fs.FileInfo, error) { return nil, fs.ErrNotExist }
