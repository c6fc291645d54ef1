package cri

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

const (
	// CNIDir is where containerd looks for CNI plugins by default, and where kubernetes-cni and the network addons put them.
	CNIDir = "/opt/cni/bin"
	// registryDir takes a folder for each registry, with its mirrors and its CA. containerd reads it at each pull.
	registryDir = "/etc/containerd/certs.d"

	imagesPluginV3 = "io.containerd.cri.v1.images"
)

// Containerd is what containerd's files say on the things that a node depends on.
type Containerd struct {
	// Path is the file that its unit names. It need not exist.
	Path string
	// Imports says that this file brings in others.
	Imports bool
	// CRIDisabled is the entry of disabled_plugins that turns the CRI off, if there is one.
	CRIDisabled string
	// SandboxImage is empty where it is containerd's default.
	SandboxImage string
	CNIDirs      []string

	version int
}

// ReadContainerd reads containerd's file and those that it imports. Path is set with an error too.
func ReadContainerd(h *host.Host) (Containerd, error) {
	name, _ := containerdConfig(h)
	files, err := readWithImports(h, name)
	c := Containerd{Path: name, Imports: len(files) > 1, CNIDirs: []string{CNIDir}}
	for _, file := range files {
		c.version = cmp.Or(c.version, file.Version)
		plugin := file.plugin()
		for _, disabled := range file.Disabled {
			if slices.Contains([]string{pluginV1, pluginV2, pluginV3, imagesPluginV3}, disabled) {
				c.CRIDisabled = disabled
			}
		}
		if file.Version > 2 {
			plugin.Sandbox = file.Plugins.Images.Pinned.Sandbox
		}
		c.SandboxImage = cmp.Or(plugin.Sandbox, c.SandboxImage)
		if plugin.CNI.BinDir != "" {
			c.CNIDirs = []string{plugin.CNI.BinDir}
		} else if len(plugin.CNI.BinDirs) > 0 {
			c.CNIDirs = plugin.CNI.BinDirs
		}
	}
	return c, err
}

// ToSandboxImage is the edit of the file that chooses a sandbox image.
func (c Containerd) ToSandboxImage(image string) string {
	if c.version > 2 {
		return fmt.Sprintf("set sandbox = %q under [plugins.%q.pinned_images]", image, imagesPluginV3)
	}
	return fmt.Sprintf("set sandbox_image = %q under [plugins.%q]", image, c.section())
}

// ToCNIDir is the edit of the file that chooses CNIDir.
func (c Containerd) ToCNIDir() string {
	return fmt.Sprintf("remove bin_dir or bin_dirs under [plugins.%q.cni], which leaves %s", c.section(), CNIDir)
}

func (c Containerd) section() string {
	return []string{pluginV1, pluginV2, pluginV3}[min(max(c.version, 1), 3)-1]
}

// ContainerdSettings is what a new file for containerd sets. All else keeps containerd's default.
type ContainerdSettings struct {
	CgroupDriver, SandboxImage string
	// CNIDir may be empty.
	CNIDir string
}

// pluginSettings has the keys of every CRI plugin. Version 2 of the file has one such plugin, and version 3 has two.
type pluginSettings struct {
	Sandbox    string                                `toml:"sandbox_image,omitempty"`
	Pinned     map[string]string                     `toml:"pinned_images,omitempty"`
	Registry   map[string]string                     `toml:"registry,omitempty"`
	CNI        map[string]string                     `toml:"cni,omitempty"`
	Containerd map[string]map[string]runtimeSettings `toml:"containerd,omitempty"`
}

type runtimeSettings struct {
	Type    string                       `toml:"runtime_type"`
	Options struct{ SystemdCgroup bool } `toml:"options"`
}

// Marshal writes the file for a major release of containerd.
func (s ContainerdSettings) Marshal(major uint) ([]byte, error) {
	runc := runtimeSettings{Type: "io.containerd.runc.v2"}
	runc.Options.SystemdCgroup = s.CgroupDriver == systemdDriver
	runtime := pluginSettings{Containerd: map[string]map[string]runtimeSettings{"runtimes": {"runc": runc}}}
	if s.CNIDir != "" && s.CNIDir != CNIDir {
		runtime.CNI = map[string]string{"bin_dir": s.CNIDir}
	}
	registry := map[string]string{"config_path": registryDir}

	var file struct {
		Version int                       `toml:"version"`
		Plugins map[string]pluginSettings `toml:"plugins"`
	}
	if major < 2 {
		runtime.Sandbox, runtime.Registry = s.SandboxImage, registry
		file.Version, file.Plugins = 2, map[string]pluginSettings{pluginV2: runtime}
	} else {
		images := pluginSettings{Pinned: map[string]string{"sandbox": s.SandboxImage}, Registry: registry}
		file.Version, file.Plugins = 3, map[string]pluginSettings{pluginV3: runtime, imagesPluginV3: images}
	}
	return toml.Marshal(file)
}

// FailedPlugins picks, from the output of `ctr plugins ls`, the CRI plugins that did not load. containerd runs on without them.
func FailedPlugins(list string) (failed []string) {
	for line := range strings.Lines(list) {
		columns := strings.Fields(line)
		if len(columns) < 3 || columns[len(columns)-1] != "error" {
			continue
		}
		if name := columns[0] + "." + columns[1]; slices.Contains([]string{pluginV2, pluginV3, imagesPluginV3}, name) {
			failed = append(failed, name)
		}
	}
	return failed
}
