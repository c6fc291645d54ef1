package hostprep_test

import (
	"crypto/md5"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

type files = map[string]string

const (
	containerdConfig = "/etc/containerd/config.toml"
	containerdUnit   = "/usr/lib/systemd/system/containerd.service"
	containerdSocket = "/run/containerd/containerd.sock"
	forwarding       = "/proc/sys/net/ipv4/ip_forward"
	bridgeFilter     = "/proc/sys/net/bridge/bridge-nf-call-iptables"
	swapHeader       = "Filename Type Size Used Priority\n"

	// packagedConfig is the file of the stand-in's containerd package, and workingConfig one that an owner might write.
	packagedConfig = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.cni]\nbin_dir = '/usr/lib/cni'\n"
	workingConfig  = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc.options]\nSystemdCgroup = true\n"
)

// vm is a stand-in for the worker w-1 of examples/minimal, with systemd, a kernel and dpkg's database.
// Its packages come from an install command; package packages tests apt and dnf.
type vm struct {
	*testing.T
	host    *host.Host
	machine *hosttest.Machine
	// cluster holds further lines of cluster.yaml.
	cluster string
	// units holds each unit's UnitFileState, and read the files as a running service last read them.
	units, read map[string]string
	containerd  string
}

// bare has nothing that a node needs.
func bare(t *testing.T) *vm {
	v := &vm{T: t, units: files{"swap.target": "static"}, read: files{}, containerd: "1.6.20~ds1"}
	v.host, v.machine = hosttest.New(t, files{
		"/sys/class/dmi/id/product_uuid": "42010203-0405-0607-0809-0a0b0c0d0e02", "/proc/sys/kernel/hostname": "w-1\n",
		forwarding: "0\n", "/proc/swaps": swapHeader, "/usr/bin/apt-get": "", "/var/lib/dpkg/status": "",
	})
	v.machine.Programs["systemctl"] = v.systemctl
	v.program("dpkg-query", func([]string) string {
		return fmt.Sprintf("%s %x\n", containerdConfig, md5.Sum([]byte(packagedConfig)))
	})
	v.program("swapoff", func([]string) string { return v.write(files{"/proc/swaps": swapHeader}) })
	v.program("modprobe", func(args []string) string {
		if args[0] == "overlay" {
			return v.write(files{"/proc/filesystems": "nodev\toverlay\n"})
		}
		return v.write(files{"/proc/modules": "br_netfilter 32768 0 - Live\n", bridgeFilter: "1\n"})
	})
	v.program("sh", func([]string) string { return v.install("1.34.3") })
	return v
}

// byHand is a host that its owner has prepared, under other file names than the tool's.
func byHand(t *testing.T) *vm {
	v := bare(t)
	v.write(files{
		containerdConfig: workingConfig, forwarding: "1\n", "/etc/sysctl.d/k8s.conf": "net/ipv4/conf/all/forwarding=1\n",
		"/proc/filesystems": "nodev\toverlay\n", "/proc/modules": "br_netfilter 1\n", bridgeFilter: "1\n", "/etc/modules": "br-netfilter\n",
	})
	v.install("1.34.3")
	v.units["kubelet.service"] = "enabled"
	return v
}

func (v *vm) program(name string, run func(args []string) string) {
	v.machine.Programs[name] = func(args []string) (string, error) { return run(args), nil }
}

func (v *vm) write(content files) string {
	hosttest.Write(v.T, v.host, content)
	return ""
}

func (v *vm) text(name string) string {
	content, _ := v.host.ReadFile(name)
	return string(content)
}

// install acts like Debian's packages, which start containerd at once.
func (v *vm) install(release string) string {
	v.program("kubeadm", func([]string) string { return "v" + release })
	v.program("kubelet", func([]string) string { return "Kubernetes v" + release })
	v.program("containerd", func([]string) string { return "containerd github.com/containerd/containerd " + v.containerd + " abc" })
	if v.units["containerd.service"] != "" {
		return ""
	}
	v.write(files{"/usr/bin/containerd": "", "/opt/cni/bin/bridge": "", containerdUnit: "[Service]\nExecStart=/usr/bin/containerd\n"})
	if !v.host.Exists(containerdConfig) {
		v.write(files{containerdConfig: packagedConfig})
	}
	v.units["containerd.service"], v.units["kubelet.service"] = "enabled", "disabled"
	v.start("containerd.service")
	return ""
}

func (v *vm) join(kubeletFiles files) {
	v.write(kubelettest.Files(files{host.KubeletConfig: kubelettest.Head + "cgroupDriver: systemd\n"}))
	hosttest.Join(v.T, v.host, "w-1", "192.0.2.11:6443", "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02")
	v.write(files{host.KubeletFlagsEnv: "KUBELET_KUBEADM_ARGS=--config-dir=" + host.DropInDir + "\n"})
	v.write(kubeletFiles)
}

func (v *vm) start(unit string) {
	folders := files{"containerd.service": "/etc/systemd/system/containerd.service.d", "multipathd.service": "/etc/multipath"}
	v.read[unit] = fmt.Sprint(hosttest.Files(v.T, v.host, folders[unit]))
	if unit == "containerd.service" {
		v.read[unit] += v.text(containerdConfig)
		v.write(files{containerdSocket: ""})
	}
}

func (v *vm) systemctl(args []string) (string, error) {
	unit := args[len(args)-1]
	switch args[0] {
	case "show":
		load, active := "loaded", "inactive"
		switch v.units[unit] {
		case "":
			load = "not-found"
		case "masked":
			load = "masked"
		}
		if v.read[unit] != "" {
			active = "active"
		}
		return fmt.Sprintf("LoadState=%s\nActiveState=%s\nUnitFileState=%s\n", load, active, v.units[unit]), nil
	case "enable":
		v.units[unit] = "enabled"
	case "mask":
		v.units[unit] = "masked"
	case "restart", "try-reload-or-restart":
		v.start(unit)
	}
	return "", nil
}

// state is all that a run could change.
func (v *vm) state() files {
	state := hosttest.Files(v.T, v.host, "/")
	delete(state, host.LockFile)
	state["units"], state["read"] = fmt.Sprint(v.units), fmt.Sprint(v.read)
	return state
}

func (v *vm) newRun() *phases.HostRun {
	const example = "../../../examples/minimal/"
	text, err := os.ReadFile(example + "cluster.yaml")
	v.must(err)
	if !strings.Contains(v.cluster, "install:") {
		text = append([]byte("install: {command: install}\n"), text...)
	}
	config := filepath.Join(v.TempDir(), "cluster.yaml")
	v.must(os.WriteFile(config, append(text, v.cluster...), 0o600))
	return &phases.HostRun{Options: phases.Options{Config: config, Topology: example + "topology.yaml"}}
}

func (v *vm) run(r *phases.HostRun) error {
	defer r.Close()
	return phases.HostPrepare().Run(run.WithStandIn(v.Context(), run.StandIn{Host: v.host}), r, nil)
}

func (v *vm) must(err error) {
	v.Helper()
	if err != nil {
		v.Fatal(err)
	}
}

// expectSteps wants a dry run to list the steps and change nothing, a real run to take them, and the next to find nothing left.
func (v *vm) expectSteps(want ...string) bootstrap.Findings {
	v.Helper()
	before, dry, first, second := v.state(), v.newRun(), v.newRun(), v.newRun()
	dry.DryRun = true
	v.must(v.run(dry))
	v.expectState(before)
	v.must(v.run(first))
	for _, r := range []*phases.HostRun{dry, first} {
		if diff := cmp.Diff(want, r.Result.Steps, cmpopts.EquateEmpty()); diff != "" || r.Result.Changed != (len(want) > 0) {
			v.Errorf("with DryRun %t, Changed is %t, and the steps are (-want +got):\n%s", r.DryRun, r.Result.Changed, diff)
		}
	}
	if dry.Pending() != (len(want) > 0) {
		v.Errorf("pending is %t", dry.Pending())
	}
	if len(want) == 0 {
		v.expectState(before)
	}
	v.must(v.run(second))
	if second.Result.Changed {
		v.Errorf("a second run did %q", second.Result.Steps)
	}
	return first.Findings
}

func (v *vm) expectState(want files) {
	v.Helper()
	if diff := cmp.Diff(want, v.state()); diff != "" {
		v.Errorf("the host (-want +got):\n%s", diff)
	}
}

// expectRefusal wants a real run to stop before its first change, with one finding.
func (v *vm) expectRefusal(says ...string) {
	v.Helper()
	before, r := v.state(), v.newRun()
	if err := v.run(r); err == nil {
		v.Errorf("it did %q", r.Result.Steps)
	}
	v.expectFinding(r.Findings, append(says, " error ")...)
	v.expectState(before)
}

func (v *vm) expectFinding(findings bootstrap.Findings, says ...string) {
	v.Helper()
	if len(findings) != 1 {
		v.Errorf("want one finding, got %v", findings)
	}
	v.expectText(fmt.Sprint(findings), says...)
}

func (v *vm) expectText(text string, parts ...string) {
	v.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			v.Errorf("want %q in:\n%s", part, text)
		}
	}
}
