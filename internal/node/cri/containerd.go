package cri

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/systemd"
)

// The plugin that holds the runtimes, in each version of containerd's file.
const pluginV1, pluginV2, pluginV3 = "cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"

// containerdFile is containerd's configuration file, or one that it imports.
type containerdFile struct {
	Version  int
	Imports  []string
	Disabled []string `toml:"disabled_plugins"`
	Plugins  struct {
		V1     *criPlugin `toml:"cri"`
		V2     *criPlugin `toml:"io.containerd.grpc.v1.cri"`
		V3     *criPlugin `toml:"io.containerd.cri.v1.runtime"`
		Images struct {
			Pinned struct{ Sandbox string } `toml:"pinned_images"`
		} `toml:"io.containerd.cri.v1.images"`
	}

	name string
}

type criPlugin struct {
	Sandbox string `toml:"sandbox_image"`
	CNI     struct {
		BinDir  string   `toml:"bin_dir"`
		BinDirs []string `toml:"bin_dirs"`
	}
	Containerd struct {
		Default  string `toml:"default_runtime_name"`
		Runtimes map[string]struct {
			Type    string `toml:"runtime_type"`
			Options struct{ SystemdCgroup *bool }
		}
	}
}

// plugin returns the section that the file's version reads. containerd passes over the others.
func (f containerdFile) plugin() criPlugin {
	sections := []*criPlugin{f.Plugins.V1, f.Plugins.V2, f.Plugins.V3}
	return *cmp.Or(sections[min(max(f.Version, 1), len(sections))-1], &criPlugin{})
}

func (f containerdFile) toSystemd(runtime string) string {
	first, plugin := "", pluginV2
	switch {
	case f.Version > 2:
		plugin = pluginV3
	case f.Version < 2 && f.Plugins.V1 != nil:
		plugin = pluginV1
	case f.Version < 2:
		first = "make `version = 2` the first line, without which containerd 1 passes over the section, and "
	}
	return fmt.Sprintf("%sset SystemdCgroup = true under [plugins.%q.containerd.runtimes.%s.options]", first, plugin, runtime)
}

func readContainerd(h *host.Host) (cgroupSetting, error) {
	name, installed := containerdConfig(h)
	files, err := readWithImports(h, name)
	if err != nil {
		return cgroupSetting{}, err
	}
	// A copy may lack the file by chance. A running node without one has the defaults.
	if len(files) == 0 && (!h.Live() || !installed) {
		return cgroupSetting{}, nil
	} else if len(files) == 0 {
		files = []containerdFile{{}}
	}
	runtime := "runc"
	for _, file := range files {
		runtime = cmp.Or(file.plugin().Containerd.Default, runtime)
	}
	setting := cgroupSetting{"containerd", cgroupfsDriver, name, files[0].toSystemd(runtime)}
	for _, file := range files {
		handler := file.plugin().Containerd.Runtimes[runtime]
		if handler.Type != "" && !strings.HasPrefix(handler.Type, "io.containerd.runc.") {
			return cgroupSetting{}, nil // only runc's shim has the option
		}
		if chosen := handler.Options.SystemdCgroup; chosen != nil {
			setting = cgroupSetting{"containerd", cgroupfsDriver, file.name, file.toSystemd(runtime)}
			if *chosen {
				setting.driver = systemdDriver
			}
		}
	}
	return setting, nil
}

// containerdConfig returns the file that containerd's unit names, and whether there is such a unit.
func containerdConfig(h *host.Host) (name string, installed bool) {
	name = "/etc/containerd/config.toml"
	service, err := systemd.Load(h, "containerd.service")
	if err != nil {
		return name, false
	}
	for i, argument := range service.Command {
		flag, value, joined := strings.Cut(argument.Text, "=")
		switch {
		case flag != "--config" && flag != "-c":
		case joined:
			name = value
		case i+1 < len(service.Command):
			name = service.Command[i+1].Text
		}
	}
	return name, true
}

// readWithImports lists the files in the order in which they apply.
func readWithImports(h *host.Host, first string) (files []containerdFile, err error) {
	for names, i := []string{first}, 0; i < len(names); i++ {
		file, found, err := readFile[containerdFile](h, names[i], toml.Unmarshal)
		if !found {
			return files, err
		}
		file.name = names[i]
		if i > 0 {
			file.Version = cmp.Or(file.Version, files[0].Version)
		}
		files = append(files, file)
		for _, pattern := range file.Imports {
			if !path.IsAbs(pattern) {
				pattern = path.Join(path.Dir(file.name), pattern)
			}
			names = append(names, slices.DeleteFunc(h.Glob(pattern), func(name string) bool { return slices.Contains(names, name) })...)
		}
	}
	return files, nil
}
