// Package nodefiles reads what kubeadm has set up on a node, for the commands that change it in place.
package nodefiles

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Files is what one node's files say.
type Files struct {
	// Name is the Node's, or empty where the files do not tell.
	Name string
	// Kubelet is nil where there is no trace of one.
	Kubelet   *kubelet.Config
	Manifests []*controlplane.Manifest
}

// Read reads a running node, or a copy of its files.
func Read(h *host.Host) (f Files, err error) {
	if f.Kubelet, err = kubelet.Load(h); err != nil && !errors.Is(err, kubelet.ErrNoUnit) {
		return f, err
	}
	f.Name = f.nodeName(h)
	f.Manifests, err = controlplane.ReadManifests(h)
	return f, err
}

// IsControlPlane reports whether the node runs an API server.
func (f *Files) IsControlPlane() bool { return f.APIServer() != nil }

// APIServer returns the API server's manifest, or nil.
func (f *Files) APIServer() *controlplane.Manifest {
	return controlplane.Find(f.Manifests, controlplane.APIServer)
}

// Flag returns one of the kubelet's flags. Its name is empty if it is not given.
func (f *Files) Flag(name string) (flag kubelet.Flag) {
	if f.Kubelet != nil {
		flag, _ = f.Kubelet.CommandLine.Get(name)
	}
	return flag
}

func (f *Files) nodeName(h *host.Host) string {
	if override := f.Flag("hostname-override").Value; override != "" {
		return strings.ToLower(override)
	}
	if kubeconfig, _ := h.ReadKubeconfig(host.KubeletKubeconfig); kubeconfig.NodeName != "" { // a copy may lack its keys
		return kubeconfig.NodeName
	}
	for _, file := range []string{"/proc/sys/kernel/hostname", "/etc/hostname"} {
		if content, err := h.ReadText(file); err == nil && len(strings.Fields(string(content))) == 1 {
			return strings.ToLower(strings.TrimSpace(string(content)))
		}
	}
	return ""
}

// BackupPaths lists /etc/kubernetes and the kubelet's files. kubeadm's instance-config.yaml is not
// among them: once it exists, the Node has lost the annotation that it replaces, so it must stay.
func (f *Files) BackupPaths() []string {
	paths := []string{host.KubernetesDir, host.KubeletConfig, host.KubeletFlagsEnv}
	if f.Kubelet == nil {
		return paths
	}
	for _, name := range append(f.Kubelet.CommandLine.Sources(), f.Kubelet.File.Path, f.Kubelet.DropInDir) {
		if path.IsAbs(name) && !slices.Contains(paths, name) && !strings.HasPrefix(name, host.KubernetesDir+"/") {
			paths = append(paths, name)
		}
	}
	return paths
}
