package hostprep_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// worstCase needs every kind of step.
func worstCase(t *testing.T) *vm {
	v := bare(t)
	v.cluster = "httpProxy: {url: 'http://proxy.example:3128'}\n"
	v.write(files{
		"/proc/swaps": swapHeader + "/swap.img file 1024 0 -2\n", "/etc/fstab": "/swap.img none swap sw 0 0\n",
		"/usr/bin/vmtoolsd": "", "/usr/sbin/multipathd": "",
	})
	return v
}

func TestABareHostGetsEverythingOnce(t *testing.T) {
	v := worstCase(t)
	findings := v.expectSteps(
		"write /etc/sysctl.d/90-kubeadm-vsphere.conf", "set net.ipv4.ip_forward = 1",
		"write /etc/modules-load.d/kubeadm-vsphere.conf", "load the kernel module overlay", "load the kernel module br_netfilter",
		"mask swap.target", "comment out swap in /etc/fstab", "turn swap off",
		"use your install command", "install kubeadm 1.34.3", "install kubelet 1.34.3", "install containerd",
		"write /etc/containerd/config.toml", "write "+proxyDropIn, "enable containerd.service", "start containerd.service",
		"write /etc/vmware-tools/tools.conf", "write /etc/multipath/conf.d/kubeadm-vsphere.conf", "reload multipathd.service",
		"enable kubelet.service")
	if len(findings) > 0 {
		t.Errorf("got %v", findings)
	}
	v.expectText(v.read["containerd.service"], "version = 2\n", "SystemdCgroup = true", "sandbox_image = 'registry.k8s.io/pause:3.10.1'",
		"config_path = '/etc/containerd/certs.d'", `Environment="HTTPS_PROXY=http://proxy.example:3128"`, ",192.0.2.11,10.96.0.0/12")
	v.expectText(v.read["multipathd.service"], `vendor "VMware"`)
	v.expectText(v.text("/etc/modules-load.d/kubeadm-vsphere.conf"), "\noverlay\nbr_netfilter\n")
}

func TestARerunFinishesARunThatStoppedAtAnyChange(t *testing.T) {
	whole := worstCase(t)
	changes := 0
	whole.host.Gate.Before = func(string) error {
		changes++
		return nil
	}
	bundle := t.TempDir() + "/bundle"
	render := &phases.RenderRun{Options: whole.newRun().Options, Out: bundle}
	defer render.Close()
	whole.must(phases.Render().Run(t.Context(), render, nil))
	newRun := func() *phases.HostRun { return &phases.HostRun{Options: phases.Options{Bundle: bundle}} }
	whole.must(whole.run(newRun()))

	killed := errors.New("killed")
	for last := range changes {
		v, done := worstCase(t), 0
		v.host.Gate.Before = func(step string) error {
			done++
			if done > last {
				return fmt.Errorf("%w before %s", killed, step)
			}
			return nil
		}
		cut := v.run(newRun())
		if !errors.Is(cut, killed) {
			t.Fatalf("after %d changes: %v", last, cut)
		}
		v.host.Gate.Before = nil
		v.must(v.run(newRun()))
		v.expectState(whole.state())
		if t.Failed() {
			t.Fatal(cut)
		}
	}
}

func TestAHostThatWasPreparedByHandIsLeftAlone(t *testing.T) {
	if findings := byHand(t).expectSteps(); len(findings) > 0 {
		t.Errorf("got %v", findings)
	}
}

func TestOnlyAHostThatHasNotJoinedChangesItsRelease(t *testing.T) {
	v := byHand(t)
	v.install("1.33.4")
	v.expectSteps("use your install command", "install kubeadm 1.34.3", "install kubelet 1.34.3")

	v.install("1.33.4")
	v.join(nil)
	v.expectSteps()
}

func TestAHostThatCouldNotGetItsPackagesIsRefused(t *testing.T) {
	v := bare(t)
	v.cluster = "install: {repository: 'https://mirror.example'}\n"
	v.write(files{"/usr/local/bin/kubeadm": ""})
	v.expectRefusal("host-unsupported", "/usr/local/bin/kubeadm is not from the package kubeadm", "install.command")

	v.must(v.host.Remove("/usr/bin/apt-get"))
	v.expectRefusal("host-unsupported", "neither apt nor dnf")
}

func TestADryRunNamesTheRepositoryAndEveryPackage(t *testing.T) {
	v := bare(t)
	r := &phases.HostRun{Options: phases.Options{DryRun: true}, KubernetesVersion: "v1.31.4", Repository: "https://mirror.example/k8s/"}
	v.must(v.run(r))
	v.expectText(fmt.Sprint(r.Result), "{w-1 true ", "use the package repository https://mirror.example/k8s/core:/stable:/v1.31 "+
		"install kubeadm 1.31.4 install kubelet 1.31.4 install kubectl 1.31.4 install cri-tools install conntrack install containerd")
}

func TestTheFlagWinsOverInstallCommand(t *testing.T) {
	v := bare(t)
	r := v.newRun()
	r.InstallCommand = "from-flag"
	v.must(v.run(r))
	v.expectText(fmt.Sprint(v.machine.Ran()), "br_netfilter sh -c from-flag sh -c from-flag systemctl")
}

func TestAnotherVMIsRefused(t *testing.T) {
	v := bare(t)
	v.write(files{"/sys/class/dmi/id/product_uuid": "42010203-0405-0607-0809-0a0b0c0d0eff"})
	before := v.state()
	v.expectText(fmt.Sprint(v.run(v.newRun())), "vm-unknown")
	v.expectState(before)
}

func TestOnlyADryRunGoesPastTheNodesLock(t *testing.T) {
	v := bare(t)
	unlock, err := v.host.Flock("upgrade")
	v.must(err)
	defer unlock()
	r := v.newRun()
	if err := v.run(r); !errors.Is(err, host.ErrLocked) {
		t.Errorf("got %v", err)
	}
	r.DryRun = true
	v.must(v.run(r))
}

func TestWrongFlags(t *testing.T) {
	v := bare(t)
	for says, r := range map[string]*phases.HostRun{
		"is no release":          {KubernetesVersion: "1.34"},
		"does not know":          {KubernetesVersion: "1.28.1"},
		"without a plan":         {KubernetesVersion: "1.34.3", Options: phases.Options{Bundle: "bundle"}},
		"is needed with":         {IPv6: true},
		"is no registry":         {KubernetesVersion: "1.34.3", ImageRepository: "https://mirror.example"},
		"--repository: is not a": {KubernetesVersion: "1.34.3", Repository: "mirror.example"},
	} {
		if err := v.run(r); diag.IsInput(err) {
			v.expectText(err.Error(), says)
		} else {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}
