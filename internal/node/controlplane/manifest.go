package controlplane

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Manifest is a component's static pod, from its file or from its mirror in the API server.
type Manifest struct {
	Component Component
	Pod       *corev1.Pod

	text []byte
}

// ReadManifests reads the components that a node has.
func ReadManifests(h *host.Host) ([]*Manifest, error) {
	var manifests []*Manifest
	for _, component := range Components() {
		text, err := h.ReadFile(component.Path())
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		manifest, err := ParseManifest(component, text)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

// ParseManifest reads a manifest file.
func ParseManifest(component Component, text []byte) (*Manifest, error) {
	document, err := parse(component.Path(), text)
	if err != nil {
		return nil, err
	}
	manifest := &Manifest{Component: component, text: text}
	if manifest.Pod, err = decode[*corev1.Pod](document); err == nil && len(manifest.Pod.Spec.Containers) == 0 {
		err = errors.New("it has no container")
	}
	if err != nil {
		return nil, diag.Problems{{
			File:    component.Path(),
			Message: "is no static pod: " + err.Error(),
			Fix:     "restore it from another control plane or a backup",
		}}
	}
	return manifest, nil
}

// Mirror returns the manifest that a pod mirrors, or nil if it is no component.
func Mirror(pod *corev1.Pod) *Manifest {
	for _, component := range Components() {
		if pod.Namespace == "kube-system" && len(pod.Spec.Containers) > 0 &&
			(pod.Labels["component"] == string(component) || pod.Name == string(component)+"-"+pod.Spec.NodeName) {
			return &Manifest{Component: component, Pod: pod}
		}
	}
	return nil
}

// Find returns one component's manifest, or nil.
func Find(manifests []*Manifest, component Component) *Manifest {
	if i := slices.IndexFunc(manifests, func(m *Manifest) bool { return m.Component == component }); i >= 0 {
		return manifests[i]
	}
	return nil
}

// Text is the file's content. A mirror has none.
func (m *Manifest) Text() []byte { return m.text }

// Container is the one that runs the component.
func (m *Manifest) Container() *corev1.Container { return &m.Pod.Spec.Containers[m.containerIndex()] }

func (m *Manifest) containerIndex() int {
	return max(0, slices.IndexFunc(m.Pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == string(m.Component) }))
}

// Args lists the component's flags.
func (m *Manifest) Args() Args {
	return ParseArgs(slices.Concat(m.Container().Command, m.Container().Args))
}

// Version is the release in the image's tag, or nil.
func (m *Manifest) Version() *version.Version {
	image, _, _ := strings.Cut(m.Container().Image, "@")
	parsed, _ := version.ParseGeneric(image[strings.LastIndexByte(image, ':')+1:])
	return parsed
}

// VolumeAt names the volume that the component sees at a path, if any.
func (m *Manifest) VolumeAt(path string) string {
	for _, mount := range m.Container().VolumeMounts {
		if mount.MountPath == path {
			return mount.Name
		}
	}
	return ""
}

// HostPath returns where a file that the component sees is on the node, by the innermost mount of a host path.
func (m *Manifest) HostPath(file string) string {
	file = path.Join("/", file)
	onNode, innermost := file, ""
	for _, mount := range m.Container().VolumeMounts {
		folder := strings.TrimSuffix(path.Clean(mount.MountPath), "/") + "/"
		below, inside := strings.CutPrefix(file+"/", folder)
		for _, volume := range m.Pod.Spec.Volumes {
			if inside && len(folder) > len(innermost) && volume.Name == mount.Name && volume.HostPath != nil {
				onNode, innermost = path.Join(volume.HostPath.Path, mount.SubPath, below), folder
			}
		}
	}
	return onNode
}

func (m *Manifest) countMounts(volume string) (count int) {
	for _, container := range slices.Concat(m.Pod.Spec.Containers, m.Pod.Spec.InitContainers) {
		for _, mount := range container.VolumeMounts {
			if mount.Name == volume {
				count++
			}
		}
	}
	return count
}

// Edit returns the file with those flags and without the mount at a path, which may be empty. All else stays.
func (m *Manifest) Edit(args Args, unmount string) ([]byte, error) {
	document, err := parse(m.Component.Path(), m.text)
	if err != nil {
		return nil, err
	}
	container := lookup(document, "spec", "containers", fmt.Sprint(m.containerIndex()))
	if container == nil {
		return nil, fmt.Errorf("%s cannot be edited: its keys are not spelt as kubeadm spells them", m.Component.Path())
	}
	flags := make([]string, len(args))
	for i, arg := range args {
		flags[i] = "--" + arg.Name + "=" + arg.Value
	}
	field := "args"
	if command := m.Container().Command; len(command) > 0 {
		field, flags = "command", append(command[:1:1], flags...)
		remove(container, "args")
	}
	if err := container.PipeE(kyaml.SetField(field, kyaml.NewListRNode(flags...))); err != nil {
		return nil, err
	}
	if volume := m.VolumeAt(unmount); volume != "" {
		dropElements(lookup(container, "volumeMounts"), "mountPath", unmount)
		if m.countMounts(volume) == 1 {
			dropElements(lookup(document, "spec", "volumes"), "name", volume)
		}
	}
	return encode(document)
}
