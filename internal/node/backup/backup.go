// Package backup keeps copies of a node's Kubernetes files and of etcd, and puts the files back.
package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

const (
	version      = 1
	contentsName = "backup.json"
	filesName    = "files"
	snapshotName = "etcd.db"

	// kubeadm keeps its own copies of etcd's data there, which can be gigabytes.
	kubeadmScratch = host.KubernetesDir + "/tmp"
)

// Reason says before which step a backup was taken.
type Reason string

// The reasons.
const (
	BeforeUpgrade Reason = "upgrade"
	BeforeMigrate Reason = "migrate"
	BeforeRestore Reason = "restore"
)

// Backup is the table of contents of a backup folder. It is written last, so a folder without one is no backup.
type Backup struct {
	// Dir is the folder, as on the node.
	Dir string `json:"-"`

	Version int    `json:"version"`
	Reason  Reason `json:"reason"`
	// Kubernetes is the release that the node ran.
	Kubernetes string `json:"kubernetes"`
	Files      []File `json:"files"`
	// Absent lists the paths that were asked for and did not exist.
	Absent []string `json:"absent,omitempty"`
	// TooLarge lists files, such as logs, that were left out for their size.
	TooLarge []string `json:"tooLarge,omitempty"`
	HasEtcd  bool     `json:"hasEtcd,omitempty"`
}

// File is one saved file. Links are followed, both when saving and when restoring.
type File struct {
	Path   string      `json:"path"`
	Mode   fs.FileMode `json:"mode"`
	UID    int         `json:"uid"`
	GID    int         `json:"gid"`
	SHA256 string      `json:"sha256"`
}

// Request says what to save.
type Request struct {
	Reason     Reason
	Kubernetes string
	Time       time.Time
	// Paths holds files and folders.
	Paths []string
	// Etcd is the member to take a snapshot of, or nil.
	Etcd *Etcd
}

// Take makes a backup that only root can read. It appears whole or not at all.
func Take(ctx context.Context, h *host.Host, request Request) (*Backup, error) {
	name := request.Time.UTC().Format("20060102-150405") + "-" + string(request.Reason)
	b := &Backup{
		Dir:        path.Join(host.BackupDir, name),
		Version:    version,
		Reason:     request.Reason,
		Kubernetes: request.Kubernetes,
		HasEtcd:    request.Etcd != nil,
	}
	for n := 2; h.Exists(b.Dir); n++ {
		b.Dir = path.Join(host.BackupDir, fmt.Sprint(name, "-", n))
	}
	what := strings.Join(request.Paths, ", ")
	if b.HasEtcd {
		what += " and a snapshot of etcd"
	}
	return b, h.Gate.Do("back up "+what+" to "+b.Dir, func() error {
		err := b.fill(ctx, h, request)
		if err != nil {
			err = errors.Join(err, h.Remove(b.Dir))
		}
		return err
	})
}

func (b *Backup) fill(ctx context.Context, h *host.Host, request Request) error {
	if err := h.Mkdir(b.Dir, 0o700); err != nil {
		return err
	}
	for _, name := range request.Paths {
		if _, err := h.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			b.Absent = append(b.Absent, name)
		} else if err := walk(h, name, nil, func(name string, info fs.FileInfo) error { return b.save(h, name, info) }); err != nil {
			return err
		}
	}
	if request.Etcd != nil {
		if err := request.Etcd.Save(ctx, h, b.Snapshot()); err != nil {
			return fmt.Errorf("take a snapshot of etcd at %s into %s: %w", request.Etcd.URL, b.Dir, err)
		}
	}
	contents, err := json.MarshalIndent(b, "", "  ")
	if err != nil {
		return err
	}
	return h.WriteSecret(path.Join(b.Dir, contentsName), append(contents, '\n'))
}

func (b *Backup) save(h *host.Host, name string, info fs.FileInfo) error {
	if b.holds(name) {
		return nil
	}
	if info.Size() > input.MaxFileSize {
		b.TooLarge = append(b.TooLarge, name)
		return nil
	}
	content, err := h.ReadFile(name)
	if err != nil {
		return err
	}
	file := File{Path: name, Mode: info.Mode().Perm(), SHA256: digest(content)}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		file.UID, file.GID = int(stat.Uid), int(stat.Gid)
	}
	b.Files = append(b.Files, file)
	return h.WriteSecret(b.copyOf(name), content)
}

// walk visits the regular files at or below name.
func walk(h *host.Host, name string, parents []fs.FileInfo, visit func(string, fs.FileInfo) error) error {
	info, err := h.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist) || name == kubeadmScratch:
		return nil
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return visit(name, info)
	case !info.IsDir() || slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
		return nil
	}
	entries, err := h.ReadDir(name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := walk(h, path.Join(name, entry.Name()), append(parents, info), visit); err != nil {
			return err
		}
	}
	return nil
}

// Snapshot is the path of the etcd snapshot, which exists if HasEtcd.
func (b *Backup) Snapshot() string { return path.Join(b.Dir, snapshotName) }

func (b *Backup) copyOf(name string) string { return path.Join(b.Dir, filesName, name) }

func (b *Backup) holds(name string) bool {
	return slices.Contains(b.TooLarge, name) || slices.ContainsFunc(b.Files, func(file File) bool { return file.Path == name })
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
