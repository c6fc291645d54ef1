package node

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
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
	if len(changed) > 0 {
		dir, err := h.Resolve(host.NodeDir)
		if err != nil {
			return nil, err
		}
		// Whichever folder a kill leaves, the list covers it.
		if !h.Gate.DryRun {
			if err := ownedState.Write(h, owned); err != nil {
				return nil, err
			}
		}
		foreign := func(name string) bool { return !slices.Contains(owned, name) }
		if err := h.Gate.ReplaceDir(dir, change.Tree{Files: files, Durable: true, Keep: foreign}); err != nil {
			return nil, err
		}
	}
	return changed, ownedState.Write(h, names)
}

// InstallKubeVIP puts kube-vip's static pod, if the node has one, on the interface of the address
// of the VIP's family. Until kubeadm init has bound admin.conf to a role, only super-admin.conf works.
func (l *Local) InstallKubeVIP(duringInit bool) (changed bool, err error) {
	template, wanted := l.Files[bundle.KubeVIPFile]
	if !wanted {
		return false, nil
	}
	interfaces, err := l.Host.Interfaces()
	if err != nil {
		return false, fmt.Errorf("find kube-vip's interface: %w", err)
	}
	address := l.IPs[0]
	for _, ip := range l.IPs {
		if vip := l.Cluster.ControlPlane.Address(); vip.IsValid() && vip.Is4() == ip.Is4() {
			address = ip
		}
	}
	nic, found := interfaces.Holder(address)
	if !found {
		return false, fmt.Errorf("find kube-vip's interface: none has the node IP %s", address)
	}
	pod, err := addons.KubeVIPOnNode(template, nic.Name, duringInit)
	if err != nil || holds(l.Host, host.KubeVIPManifest, pod) {
		return false, err
	}
	return true, l.Host.WriteFile(host.KubeVIPManifest, pod, 0o600)
}

func holds(h *host.Host, name string, content []byte) bool {
	present, err := h.ReadFile(name)
	return err == nil && bytes.Equal(present, content)
}
