package upgrade

import (
	"cmp"
	"errors"
	"io/fs"
	"path"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodefiles"
)

// Files is what one node's files say, with what only an upgrade looks at.
type Files struct {
	nodefiles.Files

	live bool
	// kubeadmFlags is kubeadm-flags.env, or nil if there is none.
	kubeadmFlags []byte
	// cgroups is 1 or 2, or 0 where the files do not tell.
	cgroups int
	// patches holds kubeadm's patch files by name.
	patches map[string]string
	nics    host.Interfaces
	// record tells cluster.yaml's settings and kubelet flags from those of others.
	record applied.Record
	// journal is that of an unfinished upgrade, or nil.
	journal *journal
}

// ReadFiles reads a running node, or a copy of its files.
func ReadFiles(h *host.Host) (*Files, error) {
	f := &Files{live: h.Live(), cgroups: cgroupVersion(h), patches: map[string]string{}}
	var err error
	if f.Files, err = nodefiles.Read(h); err != nil {
		return nil, err
	}
	if f.Kubelet == nil && len(f.Manifests) == 0 && f.cgroups == 0 {
		return nil, diag.Problems{{
			File:    h.Root,
			Message: "holds neither a kubelet's files nor a control plane's",
			Fix:     "give --root the folder that holds the copy of a node's etc, usr and var",
		}}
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
	if f.record, err = applied.Read(h); err != nil {
		return nil, err
	}
	if state, found, err := journalState.Read(h); err != nil {
		return nil, err
	} else if found {
		f.journal = &state
	}
	return f, nil
}

// subject names the node in a finding or, where its name is unknown, the setting.
func (f *Files) subject(setting string) string { return cmp.Or(f.Name, setting) }

// fileOn names a file of a node, whose name may be unknown.
func fileOn(node, file string) string {
	if node == "" {
		return file
	}
	return file + " on " + node
}

// ComponentsAt reports whether the node's control plane, if it has one, is at a release.
func (f *Files) ComponentsAt(target *version.Version) bool { return componentsAt(f.Manifests, target) }
