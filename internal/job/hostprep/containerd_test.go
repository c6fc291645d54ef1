package hostprep_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

const (
	proxyDropIn = "/etc/systemd/system/containerd.service.d/50-kubeadm-vsphere-proxy.conf"
	writeConfig = "write " + containerdConfig
	restart     = "restart containerd.service"
	withProxy   = "httpProxy: {url: 'http://proxy.example:3128'}\n"
)

// runningWith is a host prepared by hand, whose containerd has read that file.
func runningWith(t *testing.T, config string) *vm {
	v := byHand(t)
	v.write(files{containerdConfig: config})
	v.start("containerd.service")
	return v
}

func TestContainerd2GetsItsOwnFormat(t *testing.T) {
	v := runningWith(t, packagedConfig)
	v.containerd, v.cluster = "v2.1.9", "imageRepository: mirror.example/k8s\nkubelet: {cgroupDriver: cgroupfs}\n"
	v.expectSteps(writeConfig, restart)
	v.expectText(v.text(containerdConfig), "version = 3\n",
		"[plugins.'io.containerd.cri.v1.images'.pinned_images]\nsandbox = 'mirror.example/k8s/pause:3.10.1'\n",
		"[plugins.'io.containerd.cri.v1.images'.registry]\nconfig_path = '/etc/containerd/certs.d'\n",
		"[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]\nSystemdCgroup = false\n")
}

func TestTheSandboxImageIsTheOneThatKubeadmNames(t *testing.T) {
	v := runningWith(t, packagedConfig)
	v.program("kubelet", func([]string) string { return "v1.34.9" })
	v.program("kubeadm", func(args []string) string {
		if args[0] == "config" {
			return "registry.k8s.io/kube-proxy:v1.34.9\nregistry.k8s.io/pause:3.10.7\n"
		}
		return "v1.34.9"
	})
	v.must(v.run(&phases.HostRun{KubernetesVersion: "1.34.9", ImageRepository: "mirror.example/k8s/"}))
	v.expectText(v.text(containerdConfig), "'mirror.example/k8s/pause:3.10.7'")
}

func TestTheDistributionsCNIFolderStaysOnlyIfAllPluginsAreThere(t *testing.T) {
	v := runningWith(t, packagedConfig)
	v.write(files{"/usr/lib/cni/bridge": ""})
	v.must(v.host.Remove("/opt/cni"))
	v.expectSteps(writeConfig, restart)
	v.expectText(v.text(containerdConfig), "bin_dir = '/usr/lib/cni'")

	v.write(files{"/opt/cni/bin/bridge": ""})
	v.expectSteps(writeConfig, restart)
	if config := v.text(containerdConfig); strings.Contains(config, "bin_dir") {
		t.Errorf("got\n%s", config)
	}
}

func TestOurFileFollowsThePlanUntilItIsEditedOrTheNodeJoins(t *testing.T) {
	for name, end := range map[string]func(*vm){
		"joined": func(v *vm) { v.join(nil) },
		"edited": func(v *vm) {
			v.write(files{containerdConfig: v.text(containerdConfig) + "# mine\n"})
			v.start("containerd.service")
		},
	} {
		t.Run(name, func(t *testing.T) {
			v := runningWith(t, packagedConfig)
			v.expectSteps(writeConfig, restart)
			v.cluster = "imageRepository: mirror.example/first\n"
			v.expectSteps(writeConfig, restart)
			end(v)
			v.cluster = "imageRepository: mirror.example/second\n"
			v.expectSteps()
		})
	}
}

func TestAnOwnersFileThatWouldNotWorkIsAFindingWithTheEdit(t *testing.T) {
	const flannel = "network: {plugin: flannel, podSubnets: [10.244.0.0/16]}\n"
	const cni = "[plugins.'io.containerd.grpc.v1.cri'.cni]\nbin_dir = "
	for _, c := range []struct{ config, cluster, says string }{
		{"version = 2\n", "", `SystemdCgroup = true under [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]`},
		{"disabled_plugins = ['cri']\n" + workingConfig, "", `take "cri" out of disabled_plugins`},
		{workingConfig + cni + "'/nowhere'\n", "", "where there are none"},
		{workingConfig + cni + "'/usr/lib/cni'\n", flannel, "Flannel puts its own in /opt/cni/bin"},
		{"version = ", "", "would keep containerd from starting"},
	} {
		t.Run(c.says, func(t *testing.T) {
			v := runningWith(t, c.config)
			v.write(files{"/usr/lib/cni/bridge": ""})
			v.cluster = c.cluster
			v.expectRefusal(c.says)

			v.join(nil)
			v.expectFinding(v.expectSteps(), " warning ", c.says)
		})
	}
}

func TestAnOwnersSandboxImageFromPastTheMirrorIsAWarning(t *testing.T) {
	v := runningWith(t, "version = 3\n")
	v.containerd, v.cluster = "2.0.0", "imageRepository: mirror.example/k8s\n"
	v.expectFinding(v.expectSteps(), " warning ",
		`sandbox = "mirror.example/k8s/pause:3.10.1" under [plugins."io.containerd.cri.v1.images".pinned_images]`)
}

func (v *vm) age(name string) {
	past := time.Now().Add(-time.Hour)
	v.must(os.Chtimes(v.host.Root+name, past, past))
}

func TestAnOwnersEditIsReadBeforeTheNodeJoins(t *testing.T) {
	v := byHand(t)
	v.age(containerdSocket)
	v.expectSteps(restart)

	v.age(containerdSocket)
	v.join(nil)
	v.expectSteps()
}

func TestANodeThatHasJoinedKeepsItsCgroupDriver(t *testing.T) {
	v := runningWith(t, packagedConfig)
	v.write(files{"/usr/lib/cni/bridge": ""})
	v.join(files{host.KubeletConfig: kubelettest.Head + "cgroupDriver: cgroupfs\n"})
	if findings := v.expectSteps(); len(findings) > 0 {
		t.Errorf("got %v", findings)
	}
}

func TestARestartThatWasDueBeforeTheNodeJoinedIsLeftToItsOwner(t *testing.T) {
	v := runningWith(t, packagedConfig)
	v.age(containerdSocket)
	v.host.Gate.Before = func(step string) error {
		if step == restart {
			return os.ErrClosed
		}
		return nil
	}
	v.expectText(fmt.Sprint(v.run(v.newRun())), restart)
	v.host.Gate.Before = nil
	v.join(nil)
	v.expectFinding(v.expectSteps(), " warning ", "has not been read by containerd")
}

func TestAContainerdWithoutItsCRIIsNoSuccess(t *testing.T) {
	v := runningWith(t, packagedConfig)
	v.program("ctr", func([]string) string {
		return "TYPE ID PLATFORMS STATUS\nio.containerd.snapshotter.v1 devmapper linux/amd64 error\nio.containerd.grpc.v1 cri - error\n"
	})
	for range 2 {
		v.expectText(fmt.Sprint(v.run(v.newRun())), "could not load io.containerd.grpc.v1.cri")
	}
}

func TestTheProxyComesAndGoesAndYieldsToTheOwners(t *testing.T) {
	v := byHand(t)
	v.join(nil)
	v.cluster = withProxy
	v.expectSteps("write "+proxyDropIn, restart)

	before := v.state()
	v.must(v.run(&phases.HostRun{KubernetesVersion: "1.34.3"}))
	v.expectState(before)

	v.cluster = ""
	v.expectSteps("remove "+proxyDropIn, restart)

	v.cluster = withProxy
	v.write(files{"/etc/systemd/system/containerd.service.d/http.conf": "[Service]\nEnvironment=https_proxy=http://other.example\n"})
	v.expectSteps()
}

func TestAnotherRuntimeIsLeftAlone(t *testing.T) {
	const socket = "nodeRegistration: {criSocket: 'unix:///run/other.sock'}"
	for name, choose := range map[string]func(*vm){
		"installed": func(v *vm) { v.write(files{"/usr/bin/crio": ""}) },
		"named": func(v *vm) {
			v.cluster = "patches: [{patch: \"{apiVersion: kubeadm.k8s.io/v1beta4, kind: JoinConfiguration, " + socket + "}\"}]\n"
		},
		"in use": func(v *vm) {
			v.join(files{host.KubeletConfig: kubelettest.Head + "containerRuntimeEndpoint: unix:///run/other.sock\n"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			v := runningWith(t, packagedConfig)
			choose(v)
			v.cluster += withProxy
			v.expectSteps()
		})
	}
}

func TestAMaskedUnitIsAFinding(t *testing.T) {
	v := byHand(t)
	v.units["kubelet.service"] = "masked"
	v.expectRefusal("systemctl unmask kubelet.service")
}
