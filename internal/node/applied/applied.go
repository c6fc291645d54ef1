// Package applied keeps what cluster.yaml said when a node last took its settings. That tells this tool's settings from anybody else's.
package applied

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

var state = host.State[Record]{Name: "applied.json", Version: 1}

// Record is the part of a node's folder of the bundle that counts only when kubeadm runs, or when a trial applies it.
type Record struct {
	ControlPlane ControlPlane `json:"controlPlane,omitzero"`
	// KubeletFlags holds the kubeletExtraArgs of join.yaml and of init.yaml. Where both have a flag, join.yaml's counts.
	KubeletFlags []kubeadm.Arg `json:"kubeletFlags,omitempty"`
}

// ControlPlane is empty for a worker.
type ControlPlane struct {
	ClusterConfiguration   string `json:"clusterConfiguration,omitempty"`
	KubeProxyConfiguration string `json:"kubeProxyConfiguration,omitempty"`
	// Patches holds kubeadm's patch files by name, and KubeVIP that pod before it has an interface.
	Patches map[string]string `json:"patches,omitempty"`
	KubeVIP string            `json:"kubeVIP,omitempty"`
}

// Of returns the record that a node has once it has taken all of that folder.
func Of(files map[string][]byte) (record Record, err error) {
	for _, name := range []string{templates.InitFile, templates.JoinFile} {
		if len(files[name]) == 0 {
			continue
		}
		documents, err := input.Documents(host.NodeDir+"/"+name, files[name])
		if err != nil {
			return record, err
		}
		for _, document := range documents {
			if err := record.add(document); err != nil {
				return record, err
			}
		}
	}
	for name, content := range files {
		if path.Dir(name) != templates.PatchesDir {
			continue
		}
		if record.ControlPlane.Patches == nil {
			record.ControlPlane.Patches = map[string]string{}
		}
		record.ControlPlane.Patches[path.Base(name)] = string(content)
	}
	record.ControlPlane.KubeVIP = string(files[bundle.KubeVIPFile])
	return record, nil
}

func (r *Record) add(document input.Document) error {
	text, err := toyaml.Edited(document.Root)
	if err != nil {
		return err
	}
	switch document.Get("kind") {
	case "ClusterConfiguration":
		r.ControlPlane.ClusterConfiguration = string(text)
	case "KubeProxyConfiguration":
		r.ControlPlane.KubeProxyConfiguration = string(text)
	case "InitConfiguration", "JoinConfiguration":
		var config struct {
			NodeRegistration kubeadm.NodeRegistrationOptions
		}
		if err := yaml.Unmarshal(text, &config); err != nil {
			return err
		}
		flags := config.NodeRegistration.KubeletExtraArgs
		overruled := func(earlier kubeadm.Arg) bool {
			return slices.ContainsFunc(flags, func(flag kubeadm.Arg) bool { return flag.Name == earlier.Name })
		}
		r.KubeletFlags = append(slices.DeleteFunc(r.KubeletFlags, overruled), flags...)
	}
	return nil
}

// Read returns the node's record. Until one is written, that is what the node's folder holds, from which kubeadm has set it up.
// It is empty for a node that others have set up.
func Read(h *host.Host) (Record, error) {
	if record, found, err := state.Read(h); found || err != nil {
		return record, err
	}
	owned, _, err := host.BundleFiles.Read(h)
	if err != nil {
		return Record{}, err
	}
	files := map[string][]byte{}
	for _, name := range owned {
		content, err := h.ReadFile(host.NodeDir + "/" + name)
		if err == nil {
			files[name] = content
		} else if !errors.Is(err, fs.ErrNotExist) {
			return Record{}, err
		}
	}
	return Of(files)
}

// Pin writes the record down, before the folder of a running node takes files that are not yet applied.
func Pin(h *host.Host) error {
	record, err := Read(h)
	if err != nil || h.Gate.DryRun {
		return err
	}
	return state.Write(h, record)
}

// Path is the record's file on the node.
func Path() string { return state.Path() }

// Forget is for a node that kubeadm is about to set up from its folder.
func Forget(h *host.Host) error { return state.Remove(h) }

// File returns the record's file, to be written within a trial, so that it is undone with it.
func (r Record) File() (kubelet.File, error) {
	content, err := state.Encode(r)
	return kubelet.File{Path: state.Path(), Content: content}, err
}
