package node

import (
	"bytes"
	"maps"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// ownedState lists the files in host.NodeDir that came from a bundle. Every other one is somebody else's.
var ownedState = host.State[[]string]{Name: "files.json", Version: 1}

// WriteFiles makes /etc/kubernetes/vsphere hold a node's folder of the bundle, in one step, and returns
// the names that changed. An earlier bundle's files go; those that no bundle brought stay as they are.
func WriteFiles(h *host.Host, files map[string][]byte) (changed []string, err error) {
	earlier, _, err := ownedState.Read(h)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(files))
	owned := slices.Compact(slices.Sorted(slices.Values(slices.Concat(earlier, names))))
	for _, name := range owned {
		content, wanted := files[name]
		if path := host.NodeDir + "/" + name; wanted && !holds(h, path, content) || !wanted && h.Exists(path) {
			changed = append(changed, name)
		}
	}
	// Whichever folder a kill leaves, the list covers it.
	if err := ownedState.Write(h, owned); err != nil {
		return nil, err
	}
	if len(changed) > 0 {
		dir, err := h.Resolve(host.NodeDir)
		if err != nil {
			return nil, err
		}
		foreign := func(name string) bool { return !slices.Contains(owned, name) }
		if err := h.Gate.ReplaceDir(dir, change.Tree{Files: files, Durable: true, Keep: foreign}); err != nil {
			return nil, err
		}
	}
	if len(names) < len(owned) {
		err = ownedState.Write(h, names)
	}
	return changed, err
}

func holds(h *host.Host, name string, content []byte) bool {
	present, err := h.ReadFile(name)
	return err == nil && bytes.Equal(present, content)
}
