package upgrade

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

const (
	// cgroupV1Fails is the release from which failCgroupV1 is true by default.
	cgroupV1Fails = 35
	failCgroupV1  = "failCgroupV1"

	cgroupFix = "boot the host with systemd.unified_cgroup_hierarchy=1, or move it to a newer system. To stay on v1, set `kubelet: {failCgroupV1: false}` in cluster.yaml; " +
		"kubeadm then needs --ignore-preflight-errors=SystemVerification, which `upgrade apply` and `upgrade node` pass"
)

// bootsWithV1 matches the systems that use cgroup v1 unless they are told otherwise.
var bootsWithV1 = regexp.MustCompile(`Ubuntu (1[468]|20)\.|(CentOS|Red Hat Enterprise|Rocky|Alma|Oracle)\D* [78]\b|Debian\D* (9|10)\b|Amazon Linux 2$|SUSE\D* (12|15 SP[0-5])\b`)

func (p *planner) checkCgroups() {
	if p.minor < cgroupV1Fails {
		return
	}
	for _, node := range p.Files {
		const follows = "the host uses cgroup v1, on which a kubelet from 1.35 on "
		switch {
		case node.cgroups == 0:
			p.notChecked(node.subject("cgroups"), "the copy holds neither /sys/fs/cgroup nor /proc/mounts, so the cgroup version is unknown",
				"on the node, `stat -fc %T /sys/fs/cgroup` must print cgroup2fs")
		case node.cgroups == 1 && p.staysOnV1(node):
			p.Repairs.SkipSystemCheck = true
			p.add(checks.CgroupV1.As(bootstrap.SeverityWarning).Finding(node.subject("cgroups"), follows+"starts only because failCgroupV1 is false", cgroupFix))
		case node.cgroups == 1:
			p.add(checks.CgroupV1.Finding(node.subject("cgroups"), follows+"does not start", cgroupFix))
		}
	}
	for _, node := range p.objects.Nodes {
		if files := p.filesOf(node.Name); files != nil && files.cgroups != 0 || p.staysOnV1(&Files{Name: node.Name}) {
			continue
		}
		system := node.Status.NodeInfo
		if kernel, _ := version.ParseGeneric(system.KernelVersion); kernel != nil && kernel.LessThan(version.MajorMinor(4, 5)) {
			p.add(checks.CgroupV1.Finding(node.Name, fmt.Sprintf("runs kernel %s, which has no cgroup v2, and a kubelet from 1.35 on does not start on v1", system.KernelVersion), cgroupFix))
		} else if bootsWithV1.MatchString(system.OSImage) {
			p.add(checks.CgroupV1.As(bootstrap.SeverityWarning).Finding(node.Name,
				fmt.Sprintf("runs %s, which boots with cgroup v1 by default, and a kubelet from 1.35 on does not start on v1", system.OSImage), "run this command on the node to see. If it does: "+cgroupFix))
		}
	}
}

// staysOnV1 reports whether failCgroupV1 is false in a place that outlasts the upgrade.
func (p *planner) staysOnV1(node *Files) bool {
	if node.Kubelet != nil {
		if setting := node.Kubelet.Settings[failCgroupV1]; !setting.Value.Unset() && setting.Source != node.Kubelet.File.Path && setting.Source != kubelet.DefaultSource {
			return setting.Value == "false"
		}
	}
	for _, fields := range []kubelet.Fields{dropInFields(p.pool(node.Name)), p.wantedKubelet, p.kubeletConfig} {
		if value := fields[failCgroupV1]; !value.Unset() {
			return value == "false"
		}
	}
	return false
}
