package upgrade

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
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

	live bool
	// kubeadmFlags is kubeadm-flags.env, or nil if there is none.
	kubeadmFlags []byte
	// cgroups is 1 or 2, or 0 where the files do not tell.
	cgroups int
	// patches holds kubeadm's patch files by name.
	patches map[string]string
	nics    host.Interfaces
	// underWay is the journal of an unfinished upgrade, or nil.
	underWay *journal
}

// ReadFiles reads a running node, or a copy of its files.
func ReadFiles(h *host.Host) (*Files, error) {
	f := &Files{live: h.Live(), cgroups: cgroupVersion(h), patches: map[string]string{}}
	var err error
	if f.Kubelet, err = kubelet.Load(h); err != nil && !errors.Is(err, kubelet.ErrNoUnit) {
		return nil, err
	}
	if f.Manifests, err = controlplane.ReadManifests(h); err != nil {
		return nil, err
	}
	if f.Kubelet == nil && len(f.Manifests) == 0 && f.cgroups == 0 {
		return nil, diag.Problems{{File: h.Root, Message: "holds neither a kubelet's files nor a control plane's", Fix: "give --root the folder that holds the copy of a node's etc, usr and var"}}
	}
	if f.kubeadmFlags, err = h.ReadFile(host.KubeletFlagsEnv); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	entries, _ := h.ReadDir(host.PatchesDir)
	for _, entry := range entries {
		if text, err := h.ReadText(path.Join(host.PatchesDir, entry.Name())); err == nil {
			f.patches[entry.Name()] = string(text)
		}
	}
	if h.Live() {
		if f.nics, err = h.Interfaces(); err != nil {
			return nil, err
		}
	}
	if state, found, err := journalState.Read(h); err != nil {
		return nil, err
	} else if found {
		f.underWay = &state
	}
	f.Name = f.nodeName(h)
	return f, nil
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

// subject names the node in a finding or, where its name is unknown, the setting.
func (f *Files) subject(setting string) string { return cmp.Or(f.Name, setting) }

// place names one of the node's files.
func (f *Files) place(file string) string {
	if f.Name == "" {
		return file
	}
	return file + " on " + f.Name
}

func (f *Files) nodeName(h *host.Host) string {
	if override := f.Flag("hostname-override").Value; override != "" {
		return strings.ToLower(override)
	}
	content, _ := h.ReadText(host.KubeletKubeconfig)
	if config, err := clientcmd.Load(content); err == nil {
		for user := range config.AuthInfos {
			if name, ok := strings.CutPrefix(user, "system:node:"); ok {
				return name
			}
		}
	}
	for _, file := range []string{"/proc/sys/kernel/hostname", "/etc/hostname"} {
		if content, err := h.ReadText(file); err == nil && len(strings.Fields(string(content))) == 1 {
			return strings.ToLower(strings.TrimSpace(string(content)))
		}
	}
	return ""
}

func cgroupVersion(h *host.Host) int {
	const root = "/sys/fs/cgroup"
	switch {
	case h.Exists(root + "/cgroup.controllers"):
		return 2
	case slices.ContainsFunc([]string{"memory", "cpu", "cpu,cpuacct", "cpuset", "pids", "systemd", "unified"}, func(name string) bool { return h.Exists(root + "/" + name) }):
		return 1
	}
	for _, file := range []string{"/proc/mounts", "/proc/self/mounts", "/proc/1/mounts", "/etc/mtab"} {
		mounts, _ := h.ReadText(file)
		for line := range strings.Lines(string(mounts)) {
			switch columns := strings.Fields(line); {
			case len(columns) < 3:
			case columns[1] == root && columns[2] == "cgroup2":
				return 2
			case path.Dir(columns[1]) == root && columns[2] == "cgroup":
				return 1
			}
		}
	}
	kernelLine, _ := h.ReadText("/proc/cmdline")
	for word := range strings.FieldsSeq(string(kernelLine)) {
		if value, ok := strings.CutPrefix(word, "systemd.unified_cgroup_hierarchy="); ok && slices.Contains([]string{"0", "false", "no"}, value) {
			return 1
		}
	}
	return 0
}
