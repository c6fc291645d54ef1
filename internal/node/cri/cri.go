// Package cri reads a container runtime's own configuration, and asks it what runs.
package cri

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// CgroupDriverField is the kubelet's field, and the subject of the findings about it.
const CgroupDriverField = "cgroupDriver"

// The cgroup drivers.
const systemdDriver, cgroupfsDriver = "systemd", "cgroupfs"

// cgroupSetting is a runtime's cgroup driver. It is zero where the node's files do not tell.
type cgroupSetting struct {
	runtime, driver, file string
	// toSystemd is the edit of that file that chooses systemd.
	toSystemd string
}

// CheckCgroupDriver compares a kubelet's cgroupDriver with that of the runtime at an endpoint. One that it does not know passes.
func CheckCgroupDriver(h *host.Host, endpoint, driver string) bootstrap.Findings {
	var setting cgroupSetting
	var err error
	switch socketOf(endpoint) {
	case containerdSocket:
		setting, err = readContainerd(h)
	case "/run/crio/crio.sock":
		setting, err = readCRIO(h)
	case "/run/cri-dockerd.sock":
		setting, err = readDocker(h)
	}
	if err != nil {
		return bootstrap.Findings{checks.NotChecked.Finding(CgroupDriverField, "was not compared with the container runtime's: "+err.Error(), "")}
	}
	if setting.driver == "" || setting.driver == driver {
		return nil
	}
	fix := fmt.Sprintf("in %s, %s; then restart %s and the kubelet", setting.file, setting.toSystemd, setting.runtime)
	if setting.driver == systemdDriver {
		fix = "set the kubelet's cgroupDriver to systemd: in cluster.yaml and, on a node that has joined, with `kubeadm-vsphere kubelet apply`"
	}
	return bootstrap.Findings{checks.CgroupDriverMismatch.Finding(CgroupDriverField,
		fmt.Sprintf("is %s for the kubelet, and %s for %s (%s). Pods are killed again and again, "+
			"unless the kubelet asks the runtime and drops its own value, as it does from 1.31 on with containerd 2 or CRI-O",
			driver, setting.driver, setting.runtime, setting.file),
		fix+". Drain a running node first")}
}

const containerdSocket = "/run/containerd/containerd.sock"

// ContainerdEndpoint is where containerd listens unless it is told otherwise.
const ContainerdEndpoint = "unix://" + containerdSocket

// IsContainerd reports whether an endpoint is ContainerdEndpoint, in any spelling.
func IsContainerd(endpoint string) bool { return socketOf(endpoint) == containerdSocket }

func socketOf(endpoint string) string {
	return strings.TrimPrefix(strings.TrimPrefix(endpoint, "unix://"), "/var")
}

// readFile decodes a file, and reports whether it exists.
func readFile[T any](h *host.Host, name string, decode func([]byte, any) error) (content T, found bool, err error) {
	text, err := h.ReadText(name)
	if errors.Is(err, fs.ErrNotExist) {
		return content, false, nil
	} else if err != nil {
		return content, false, err
	}
	if err := decode(text, &content); err != nil {
		return content, false, fmt.Errorf("%s cannot be read: %w", name, err)
	}
	return content, true, nil
}

func readCRIO(h *host.Host) (setting cgroupSetting, err error) {
	type config struct {
		CRIO struct {
			Runtime struct {
				Manager string `toml:"cgroup_manager"`
			}
		}
	}
	for _, name := range append([]string{"/etc/crio/crio.conf"}, h.Glob("/etc/crio/crio.conf.d/*")...) {
		content, found, err := readFile[config](h, name, toml.Unmarshal)
		if err != nil {
			return setting, err
		}
		if driver := content.CRIO.Runtime.Manager; driver != "" || found && setting.driver == "" {
			setting = cgroupSetting{"CRI-O", cmp.Or(driver, systemdDriver), name, `set cgroup_manager = "systemd" under [crio.runtime]`}
		}
	}
	return setting, nil
}

// readDocker takes only a driver that is written down: Docker's default follows the host's cgroup version.
func readDocker(h *host.Host) (setting cgroupSetting, err error) {
	const name, option = "/etc/docker/daemon.json", "native.cgroupdriver="
	type config struct {
		Options []string `json:"exec-opts"`
	}
	content, _, err := readFile[config](h, name, json.Unmarshal)
	for _, given := range content.Options {
		if driver, ok := strings.CutPrefix(given, option); ok {
			setting = cgroupSetting{"Docker", driver, name, "put " + option + systemdDriver + " in exec-opts"}
		}
	}
	return setting, err
}
