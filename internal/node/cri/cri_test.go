package cri_test

import (
	"cmp"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

func TestTheRuntimesCgroupDriverIsComparedWithTheKubelets(t *testing.T) {
	const (
		config, unit = "/etc/containerd/config.toml", "/usr/lib/systemd/system/containerd.service"
		crio         = "unix:///var/run/crio/crio.sock"
		v1           = "[plugins.cri.containerd.runtimes.runc.options]\n"
		v2           = "[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc.options]\n"
		v3           = "[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]\n"
		on, off      = "SystemdCgroup = true\n", "SystemdCgroup = false\n"
		mismatch     = "warning cgroup-driver-mismatch cgroupDriver: is systemd for the kubelet, and cgroupfs for "
	)
	type files = map[string]string
	otherDefault := func(kind string) string {
		return "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd]\ndefault_runtime_name = 'other'\n" +
			"runtimes.other.runtime_type = '" + kind + "'\n" + v2 + on
	}
	for name, c := range map[string]struct {
		files             files
		endpoint, kubelet string
		copied            bool
		want              string
	}{
		"version 1":       {files: files{config: v1 + on}},
		"version 2":       {files: files{config: "version = 2\n" + v2 + on}},
		"version 3":       {files: files{config: "version = 3\n" + v3 + on}},
		"version 4":       {files: files{config: "version = 4\n" + v3 + on}},
		"off":             {files: files{config: "version = 2\n" + v2 + off}, want: mismatch + "containerd (" + config + ")…grpc.v1.cri"},
		"commented out":   {files: files{config: "version = 2\n" + v2 + "# " + on}, want: mismatch},
		"an old section":  {files: files{config: "version = 3\n" + v2 + on}, want: mismatch + "…io.containerd.cri.v1.runtime"},
		"no version":      {files: files{config: v2 + on}, want: mismatch + "…version = 2"},
		"both cgroupfs":   {files: files{config: "version = 2\n"}, kubelet: "cgroupfs"},
		"the kubelet's":   {files: files{config: v1 + on}, kubelet: "cgroupfs", want: "is cgroupfs for the kubelet…kubelet apply"},
		"no file":         {files: files{unit: "[Service]\nExecStart=/usr/bin/containerd\n"}, want: mismatch},
		"not in the copy": {files: files{unit: "[Service]\nExecStart=/usr/bin/containerd\n"}, copied: true},
		"another file": {
			files: files{unit: "[Service]\nExecStart=/usr/bin/containerd --config /opt/c.toml\n", config: v1 + on, "/opt/c.toml": v1 + off},
			want:  mismatch + "containerd (/opt/c.toml)",
		},
		"an import": {files: files{
			config: "version = 2\nimports = ['config.toml', 'conf.d/*.toml']\n" + v2 + off, "/etc/containerd/conf.d/k8s.toml": v2 + on,
		}},
		"another default runtime": {files: files{config: otherDefault("io.containerd.runc.v2")}, want: mismatch + "…runtimes.other.options"},
		"a sandbox by default":    {files: files{config: otherDefault("io.containerd.kata.v2")}},
		"a damaged file":          {files: files{config: "version = \n"}, want: "info not-checked cgroupDriver…" + config},
		"an unknown runtime":      {files: files{config: v1 + off}, endpoint: "unix:///run/k3s/containerd/containerd.sock"},
		"CRI-O's default":         {files: files{config: v1 + off, "/etc/crio/crio.conf": ""}, endpoint: crio},
		"CRI-O's drop-in": {
			files:    files{"/etc/crio/crio.conf.d/10.conf": "[crio.runtime]\ncgroup_manager = 'cgroupfs'\n", "/etc/crio/crio.conf.d/20.conf": ""},
			endpoint: crio, want: mismatch + "CRI-O (/etc/crio/crio.conf.d/10.conf)",
		},
		"Docker": {
			files:    files{"/etc/docker/daemon.json": `{"exec-opts": ["native.cgroupdriver=cgroupfs"]}`},
			endpoint: "unix:///var/run/cri-dockerd.sock", want: mismatch + "Docker",
		},
	} {
		h, _ := hosttest.New(t, c.files)
		if c.copied {
			h.Machine = nil
		}
		findings := cri.CheckCgroupDriver(h, cmp.Or(c.endpoint, "unix:///run/containerd/containerd.sock"), cmp.Or(c.kubelet, "systemd"))
		nodetest.Expect(t, name, nodetest.Describe(findings), c.want)
	}
}
