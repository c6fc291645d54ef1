package node

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// WriteFiles makes /etc/kubernetes/vsphere hold a node's folder of the bundle, in one step, and returns
// the names that changed. An earlier bundle's files go; those that no bundle brought stay as they are.
func WriteFiles(h *host.Host, files map[string][]byte) (changed []string, err error) {
	if err := applied.Forget(h); err != nil {
		return nil, err
	}
	return writeFiles(h, files, func(owned, _ []string) error { return replaceFolder(h, files, owned) })
}

// UpdateFiles is WriteFiles for a node that runs. It leaves controlPlane.files as they are, since only a trial may change those.
func UpdateFiles(h *host.Host, files map[string][]byte) (changed []string, err error) {
	earlier, _, err := host.BundleFiles.Read(h)
	if err != nil {
		return nil, err
	}
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return isControlPlaneFile(name) })
	for _, name := range lists.Filter(earlier, isControlPlaneFile) {
		if content, err := h.ReadFile(host.NodeDir + "/" + name); err == nil {
			files[name] = content
		}
	}
	return writeFiles(h, files, func(owned, changed []string) error {
		if err := applied.Pin(h); err != nil {
			return err
		}
		if h.Exists(host.FilesDir) {
			return writeOneByOne(h, files, changed) // running pods have that folder mounted, and would keep the old one
		}
		return replaceFolder(h, files, owned)
	})
}

func isControlPlaneFile(name string) bool { return strings.HasPrefix(name, templates.FilesDir+"/") }

// writeFiles keeps the list of a bundle's files around write, which is called if any file differs.
func writeFiles(h *host.Host, files map[string][]byte, write func(owned, changed []string) error) (changed []string, err error) {
	earlier, _, err := host.BundleFiles.Read(h)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(files))
	owned := lists.SortedSet(slices.Concat(earlier, names))
	for _, name := range owned {
		content, wanted := files[name]
		if path := host.NodeDir + "/" + name; wanted && !holds(h, path, content) || !wanted && h.Exists(path) {
			changed = append(changed, name)
		}
	}
	// Whichever folder a kill leaves, the list covers it.
	if err := host.BundleFiles.Write(h, owned); err != nil {
		return nil, err
	}
	if len(changed) > 0 {
		if err := write(owned, changed); err != nil {
			return nil, err
		}
	}
	if len(names) < len(owned) {
		err = host.BundleFiles.Write(h, names)
	}
	return changed, err
}

func replaceFolder(h *host.Host, files map[string][]byte, owned []string) error {
	dir, err := h.Resolve(host.NodeDir)
	if err != nil {
		return err
	}
	foreign := func(name string) bool { return !slices.Contains(owned, name) }
	return h.Gate.ReplaceDir(dir, change.Tree{Files: files, Durable: true, Keep: foreign})
}

func writeOneByOne(h *host.Host, files map[string][]byte, changed []string) (err error) {
	for _, name := range changed {
		if content, wanted := files[name]; wanted {
			err = h.WriteFile(host.NodeDir+"/"+name, content, 0o644)
		} else {
			err = h.Remove(host.NodeDir + "/" + name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func holds(h *host.Host, name string, content []byte) bool {
	present, err := h.ReadFile(name)
	return err == nil && bytes.Equal(present, content)
}
