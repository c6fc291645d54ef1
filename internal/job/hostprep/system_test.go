package hostprep_test

import (
	"crypto/md5"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

const (
	sysctlFile = "/etc/sysctl.d/90-kubeadm-vsphere.conf"
	toolsFile  = "/etc/vmware-tools/tools.conf"
)

func TestTheKernelIsJudgedNowAndAfterABoot(t *testing.T) {
	const owners = "/etc/sysctl.d/k8s.conf"
	for name, c := range map[string]struct {
		files files
		steps []string
	}{
		"off now":     {files{forwarding: "0\n"}, []string{"set net.ipv4.ip_forward = 1"}},
		"off at boot": {files{owners: "# net.ipv4.ip_forward = 1\n"}, []string{"write " + sysctlFile}},
		"off in an earlier file": {
			files{owners: "", "/etc/sysctl.d/60-hardening.conf": "net.ipv4.ip_forward = 0\n"}, []string{"write " + sysctlFile},
		},
		"a vendor's file that is overridden": {files{"/usr/lib/sysctl.d/k8s.conf": "net.ipv4.ip_forward = 0\n"}, nil},
		"a module that nothing loads":        {files{"/etc/modules": ""}, []string{"write /etc/modules-load.d/kubeadm-vsphere.conf"}},
		"a module that is built in":          {files{"/etc/modules": "", "/proc/modules": ""}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			v := byHand(t)
			v.write(c.files)
			v.expectSteps(c.steps...)
		})
	}
}

func TestASysctlThatOurFileCannotWinIsAFinding(t *testing.T) {
	v := bare(t)
	v.write(files{"/etc/sysctl.d/99-sysctl.conf": "-net.ipv4.ip_forward=0\n"})
	v.expectRefusal("/etc/sysctl.d/99-sysctl.conf", "change that line to net.ipv4.ip_forward = 1")

	v.write(files{"/etc/sysctl.d/99-sysctl.conf": "", sysctlFile: "vm.swappiness = 1\n"})
	v.expectRefusal(sysctlFile, "add net.ipv4.ip_forward = 1")
}

func TestIPv6ForwardingKeepsARouteFromARouter(t *testing.T) {
	v := byHand(t)
	withIPv6 := func() *phases.HostRun { return &phases.HostRun{KubernetesVersion: "1.34.3", IPv6: true} }
	v.expectText(fmt.Sprint(v.run(withIPv6())), "is turned off in the kernel")

	zero := strings.Repeat("0", 32)
	route := zero + " 00 " + zero + " 00 fe80" + zero[5:] + "1 00000400 00000001 00000000 %s %s\n"
	v.write(files{
		"/proc/net/ipv6_route":                   fmt.Sprintf(route+route, "00450003", "eth0.7", "00000003", "eth1"),
		"/proc/sys/net/ipv6/conf/all/forwarding": "0\n", "/proc/sys/net/ipv6/conf/eth0.7/accept_ra": "1\n",
		"/proc/sys/net/ipv6/conf/eth1/accept_ra": "1\n",
	})
	r := withIPv6()
	v.must(v.run(r))
	v.expectText(fmt.Sprint(r.Result.Steps),
		"[write "+sysctlFile+" set net.ipv6.conf.eth0/7.accept_ra = 2 set net.ipv6.conf.all.forwarding = 1]")
	v.expectText(v.text(sysctlFile), "\nnet.ipv6.conf.eth0/7.accept_ra = 2\nnet.ipv6.conf.all.forwarding = 1\n")
	v.expectSteps()
}

func withSwap(t *testing.T) *vm {
	v := byHand(t)
	v.write(files{"/proc/swaps": swapHeader + "/dev/sda2 partition 1024 0 -2\n"})
	return v
}

func TestOnlyTheSwapLinesOfFstabChange(t *testing.T) {
	const kept = "UUID=1 /  ext4 defaults 0 1\n#/old none swap sw\n/spare none swap sw,noauto\n/dev/sdb /swap xfs defaults\n"
	v := withSwap(t)
	v.write(files{"/etc/fstab": kept + "\tUUID=2\tnone\tswap"})
	v.expectSteps("mask swap.target", "comment out swap in /etc/fstab", "turn swap off")
	if got := v.text("/etc/fstab"); got != kept+"# Turned off for the kubelet by kubeadm-vsphere: \tUUID=2\tnone\tswap" {
		t.Errorf("got\n%s", got)
	}
}

func TestSwapStaysWhereTheKubeletToleratesIt(t *testing.T) {
	const tolerant = kubelettest.Head + "failSwapOn: false\n"
	v := withSwap(t)
	v.cluster = "kubelet: {failSwapOn: false}\n"
	v.expectSteps()

	v.cluster = ""
	v.join(files{host.LocalDropIn: tolerant})
	v.expectSteps()

	// The pool has lost the setting.
	v.write(files{host.LocalDropIn: kubelettest.Head, host.PoolDropIn: tolerant})
	v.expectSteps("mask swap.target", "turn swap off")
}

func TestAContainerLeavesItsMachinesSwapAlone(t *testing.T) {
	v := withSwap(t)
	v.write(files{"/run/systemd/container": "lxc\n"})
	v.expectFinding(v.expectSteps(), " warning ", "failSwapOn: false")
}

func TestToolsKeepsItsOtherSettingsAndTheNodesInterface(t *testing.T) {
	const shipped = "[logging]\nlog = true\n"
	v := byHand(t)
	v.machine.NICs = []host.Interface{{Name: "virbr1", Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.21/24")}}}
	v.write(files{"/usr/bin/vmtoolsd": "", toolsFile: shipped})
	v.expectFinding(v.expectSteps(), " warning ", "[guestinfo]\nprimary-nics=")

	v.program("dpkg-query", func([]string) string { return fmt.Sprintf("%s %x", toolsFile, md5.Sum([]byte(shipped))) })
	v.expectSteps("write " + toolsFile)
	v.expectText(v.text(toolsFile), shipped, "\nexclude-nics=docker*,veth*,antrea-*,cali*,")

	v.write(files{toolsFile: "[guestinfo]\nexclude-nics = cali*\n"})
	if findings := v.expectSteps(); len(findings) > 0 {
		t.Errorf("got %v", findings)
	}
}

func TestMultipathIsJudgedByItsBlacklist(t *testing.T) {
	const device = " {\n device {\n  vendor \"VMware\"\n }\n}\n"
	blacklisting := func(folder string) []string {
		return []string{"write " + folder + "/kubeadm-vsphere.conf", "reload multipathd.service"}
	}
	for config, steps := range map[string][]string{
		"blacklist" + device:                              nil,
		"blacklist {\n devnode \"^sd[a-z0-9]+\"\n}\n":     nil,
		"blacklist {\n}\nblacklist_exceptions" + device:   blacklisting("/etc/multipath/conf.d"),
		"blacklist {\n# devnode \"*\"\n}\n":               blacklisting("/etc/multipath/conf.d"),
		"defaults {\n config_dir \"/etc/multipath.d\"\n}": blacklisting("/etc/multipath.d"),
	} {
		v := byHand(t)
		v.write(files{"/usr/sbin/multipathd": "", "/etc/multipath.conf": config})
		v.expectSteps(steps...)
	}
}

func TestAHostThatMayBootFromMultipathGetsOnlyAWarning(t *testing.T) {
	v := byHand(t)
	v.write(files{
		"/usr/sbin/multipathd": "", "/sys/block/dm-0/dm/uuid": "mpath-36000c29\n", "/sys/block/dm-0/slaves/sda": "",
		"/sys/block/sda/device/vendor": "VMware  \n",
	})
	v.expectFinding(v.expectSteps(), " warning ", "has claimed the virtual disk sda")
}
