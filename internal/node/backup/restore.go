package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Open reads the backup in a folder, or of that name, and checks every file against its digest.
func Open(h *host.Host, dir string) (*Backup, error) {
	if dir = path.Clean(dir); !path.IsAbs(dir) {
		dir = path.Join(host.BackupDir, dir)
	}
	wrong := func(message string) error {
		return diag.Problems{{File: dir, Message: message, Fix: "name another folder of " + host.BackupDir}}
	}
	contents, err := h.ReadFile(path.Join(dir, contentsName))
	if err != nil {
		return nil, wrong("is not a whole backup: " + err.Error())
	}
	b, err := parseContents(contents)
	if err != nil {
		return nil, wrong(err.Error())
	}
	b.Dir = dir
	for _, file := range b.Files {
		if _, err := b.read(h, file); err != nil {
			return nil, wrong(err.Error())
		}
	}
	return b, nil
}

func parseContents(contents []byte) (*Backup, error) {
	var b Backup
	err := json.Unmarshal(contents, &b)
	if newer := format.Check(contentsName, b.Version, version); errors.Is(newer, format.ErrNewer) {
		return nil, newer
	}
	if err != nil || b.Version < 1 {
		return nil, errors.New("has a damaged " + contentsName)
	}
	for _, name := range b.Paths() {
		if name != path.Join("/", name) || path.Dir(name) == "/" {
			return nil, fmt.Errorf("has a damaged %s: %q is no path that a backup holds", contentsName, name)
		}
	}
	return &b, nil
}

// Latest opens the newest backup that was taken before an upgrade or a migration.
func Latest(h *host.Host) (*Backup, error) {
	entries, err := h.ReadDir(host.BackupDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range slices.Backward(entries) {
		name := entry.Name()
		beforeChange := strings.Contains(name, string(BeforeUpgrade)) || strings.Contains(name, string(BeforeMigrate))
		if beforeChange && h.Exists(path.Join(host.BackupDir, name, contentsName)) {
			return Open(h, name)
		}
	}
	return nil, diag.Problems{{
		File:    host.BackupDir,
		Message: "holds no backup of an upgrade or a migration",
		Fix:     "run this on the node that was changed",
	}}
}

// Paths lists what a restore may replace or remove.
func (b *Backup) Paths() []string {
	paths := slices.Clone(b.Absent)
	for _, file := range b.Files {
		paths = append(paths, file.Path)
	}
	return paths
}

// Saved returns the saved files as a copy of the node, for reading.
func (b *Backup) Saved(h *host.Host) (*host.Host, error) {
	root, err := h.Resolve(b.copyOf("/"))
	return &host.Host{Root: root}, err
}

// Restore puts the files back, and removes those that an upgrade adds. Other new files stay. So does
// the manifest of an etcd whose image has changed, since an older etcd cannot read a newer one's data.
func (b *Backup) Restore(h *host.Host) (keptEtcd bool, err error) {
	// A component restarts when its manifest changes, and must then find its other files in place.
	files := slices.Clone(b.Files)
	isManifest := func(file File) int { return strings.Count(path.Dir(file.Path), host.ManifestsDir) }
	slices.SortStableFunc(files, func(a, b File) int { return isManifest(a) - isManifest(b) })

	for _, file := range files {
		content, err := b.read(h, file)
		if err != nil {
			return false, err
		}
		if file.Path == host.EtcdManifest && etcdImageChanged(h, content) {
			keptEtcd = true
		} else if err := restoreFile(h, file, content); err != nil {
			return false, err
		}
	}
	for _, name := range b.Absent {
		if err := h.Remove(name); err != nil {
			return false, err
		}
	}
	return keptEtcd, walk(h, host.NodeDir, nil, func(name string, _ fs.FileInfo) error {
		if b.holds(name) {
			return nil
		}
		return h.Remove(name)
	})
}

func (b *Backup) read(h *host.Host, file File) ([]byte, error) {
	content, err := h.ReadFile(b.copyOf(file.Path))
	if err == nil && digest(content) != file.SHA256 {
		err = errors.New("it has changed since it was saved")
	}
	if err != nil {
		return nil, fmt.Errorf("holds a damaged copy of %s: %w", file.Path, err)
	}
	return content, nil
}

func restoreFile(h *host.Host, file File, content []byte) error {
	if current, err := h.ReadFile(file.Path); err == nil && digest(current) == file.SHA256 {
		return nil
	}
	// The content may be a key, so a dry run names the file and shows nothing of it.
	return h.Gate.Do("restore "+file.Path, func() error {
		if err := h.WriteFile(file.Path, content, file.Mode.Perm()); err != nil {
			return err
		}
		local, err := h.Resolve(file.Path)
		if err != nil {
			return err
		}
		return os.Chown(local, file.UID, file.GID)
	})
}

func etcdImageChanged(h *host.Host, saved []byte) bool {
	current, err := h.ReadFile(host.EtcdManifest)
	if err != nil {
		return false
	}
	now, nowErr := controlplane.ParseManifest(controlplane.Etcd, current)
	then, thenErr := controlplane.ParseManifest(controlplane.Etcd, saved)
	return nowErr == nil && thenErr == nil && now.Container().Image != then.Container().Image
}
