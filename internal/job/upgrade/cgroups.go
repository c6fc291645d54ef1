package upgrade

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

const (
	failCgroupV1 = "failCgroupV1"

	cgroupFix = "boot the host with systemd.unified_cgroup_hierarchy=1, or move it to a newer system. " +
		"To stay on v1, set `kubelet: {failCgroupV1: false}` in cluster.yaml; " +
		"kubeadm then needs --ignore-preflight-errors=SystemVerification, which `upgrade apply` and `upgrade node` pass"
)

// bootsWithV1 matches the systems that use cgroup v1 unless they are told otherwise.
var bootsWithV1 = regexp.MustCompile(`Ubuntu (1[468]|20)\.|(CentOS|Red Hat Enterprise|Rocky|Alma|Oracle)\D* [78]\b|` +
	`Debian\D* (9|10)\b|Amazon Linux 2$|SUSE\D* (12|15 SP[0-5])\b`)

func (p *planner) checkCgroups() {
	if p.minor < kubelet.CgroupV1Fails {
		return
	}
	for _, node := range p.Files {
		const follows = "the host uses cgroup v1, on which a kubelet from 1.35 on "
		switch {
		case node.cgroups == 0:
			p.notChecked(node.subject("cgroups"), "the copy holds neither /sys/fs/cgroup nor /proc/mounts, so the cgroup version is unknown",
				"on the node, `stat -fc %T /sys/fs/cgroup` must print cgroup2fs")
		case node.cgroups == 1 && p.staysOnV1(node.Name, node.Kubelet):
			p.Repairs.SkipSystemCheck = true
			p.add(checks.CgroupV1.As(bootstrap.SeverityWarning).Finding(node.subject("cgroups"),
				follows+"starts only because failCgroupV1 is false", cgroupFix))
		case node.cgroups == 1:
			p.add(checks.CgroupV1.Finding(node.subject("cgroups"), follows+"does not start", cgroupFix))
		}
	}
	for _, node := range p.objects.Nodes {
		if files := p.filesOf(node.Name); files != nil && files.cgroups != 0 || p.staysOnV1(node.Name, nil) {
			continue
		}
		system := node.Status.NodeInfo
		if kernel, _ := version.ParseGeneric(system.KernelVersion); kernel != nil && kernel.LessThan(version.MajorMinor(4, 5)) {
			p.add(checks.CgroupV1.Finding(node.Name,
				fmt.Sprintf("runs kernel %s, which has no cgroup v2, and a kubelet from 1.35 on does not start on v1", system.KernelVersion),
				cgroupFix))
		} else if bootsWithV1.MatchString(system.OSImage) {
			p.add(checks.CgroupV1.As(bootstrap.SeverityWarning).Finding(node.Name,
				fmt.Sprintf("runs %s, which boots with cgroup v1 by default, and a kubelet from 1.35 on does not start on v1", system.OSImage),
				"run this command on the node to see. If it does: "+cgroupFix))
		}
	}
}

// staysOnV1 reports whether failCgroupV1 is false in a place that outlasts the upgrade. config is nil where it was not seen.
func (p *planner) staysOnV1(node string, config *kubelet.Config) bool {
	if config != nil {
		setting := config.Settings[failCgroupV1]
		if !setting.Value.Unset() && setting.Source != config.File.Path && setting.Source != kubelet.DefaultSource {
			return setting.Value == "false"
		}
	}
	for _, fields := range []kubelet.Fields{dropInFields(p.pool(node)), p.wantedKubelet, p.kubeletConfig} {
		if value := fields[failCgroupV1]; !value.Unset() {
			return value == "false"
		}
	}
	return false
}

// cgroupVersion returns 1 or 2, or 0 if the files do not tell. A copy of a node seldom holds /sys, so it also reads /proc.
func cgroupVersion(h *host.Host) int {
	const root = "/sys/fs/cgroup"
	v1Hierarchies := []string{"memory", "cpu", "cpu,cpuacct", "cpuset", "pids", "systemd", "unified"}
	switch {
	case h.Exists(root + "/cgroup.controllers"):
		return 2
	case slices.ContainsFunc(v1Hierarchies, func(name string) bool { return h.Exists(root + "/" + name) }):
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
