package node

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// CheckHost finds what on this host would make kubeadm fail, or make a Node that is never initialised.
func (l *Local) CheckHost(ctx context.Context, action Action) bootstrap.Findings {
	findings := l.checkKubeletFlags()
	if !l.Host.Live() {
		return append(findings, checks.NotChecked.Finding(l.Name,
			"a copy of a node's files does not tell its programs, addresses, services or DNS", "run the command on the node"))
	}
	return slices.Concat(findings, l.checkVersions(ctx), l.CheckAddresses(), l.checkTools(), l.checkRuntime(action), l.checkNames(ctx))
}

func (l *Local) checkVersions(ctx context.Context) (findings bootstrap.Findings) {
	wanted := l.Cluster.Minor()
	install := func(program string) string { return fmt.Sprintf("install %s %s", program, l.Cluster.KubernetesVersion) }
	check := func(program string, ask func(context.Context) (*version.Version, error), mayLag int) {
		installed, err := ask(ctx)
		switch {
		case errors.Is(err, exec.ErrNotFound):
			findings = append(findings, checks.ProgramMissing.Finding(program, "is not installed, or not on the PATH", install(program)))
		case err != nil:
			findings = append(findings, checks.ProgramMissing.Finding(program, "does not work: "+err.Error(), install(program)))
		case int(installed.Minor()) > wanted || int(installed.Minor()) < wanted-mayLag:
			findings = append(findings, checks.VersionSkew.Finding(program,
				fmt.Sprintf("is v%s, which does not fit a cluster at %s", installed, l.Cluster.KubernetesVersion), install(program)))
		}
	}
	check("kubeadm", l.Host.KubeadmVersion, 0)
	check("kubelet", l.Host.KubeletVersion, 3)
	return findings
}

// CheckAddresses finds planned node IPs that are on no interface that is up.
func (l *Local) CheckAddresses() (findings bootstrap.Findings) {
	interfaces, err := l.Host.Interfaces()
	if err != nil {
		return bootstrap.Findings{checks.NotChecked.Finding(l.Name, "the network interfaces cannot be listed: "+err.Error(), "check the node IP with `ip address`")}
	}
	for _, ip := range l.IPs {
		if nic, found := interfaces.Holder(ip); !found {
			findings = append(findings, checks.AddressMissing.Finding(l.Name,
				fmt.Sprintf("is planned with the node IP %s, but this host has %s", ip, interfaces),
				"give the host that address back; if the new one is meant to stay, render again and run `kubeadm-vsphere apply`"))
		} else if !nic.Up {
			findings = append(findings, checks.AddressMissing.Finding(l.Name,
				fmt.Sprintf("has its node IP %s on %s, which is down", ip, nic.Name), "bring that interface up"))
		}
	}
	return findings
}

// checkTools looks for the process, since each distribution has its own name for the unit.
func (l *Local) checkTools() bootstrap.Findings {
	processes, _ := l.Host.ReadDir("/proc")
	for _, process := range processes {
		if name, _ := l.Host.ReadFile("/proc/" + process.Name() + "/comm"); string(name) == "vmtoolsd\n" {
			return nil
		}
	}
	return bootstrap.Findings{checks.ToolsNotRunning.Finding(l.Name,
		"VMware Tools (vmtoolsd) is not running, and the cloud provider needs the host name and NICs that it reports",
		"install open-vm-tools and start it")}
}

func (l *Local) checkRuntime(action Action) bootstrap.Findings {
	sockets := []string{"/var/run/containerd/containerd.sock", "/var/run/crio/crio.sock", "/var/run/cri-dockerd.sock"}
	if named := l.config(action).NodeRegistration.CRISocket; named != "" {
		sockets = []string{strings.TrimPrefix(named, "unix://")}
	}
	if slices.ContainsFunc(sockets, l.Host.Exists) {
		return nil
	}
	return bootstrap.Findings{checks.RuntimeMissing.Finding(l.Name,
		"no container runtime listens at "+strings.Join(sockets, " or "),
		"start containerd or CRI-O; for another socket, patch nodeRegistration.criSocket in cluster.yaml")}
}

// checkNames resolves the endpoint and, where the cloud provider runs with the host's DNS, the vCenters.
func (l *Local) checkNames(ctx context.Context) (findings bootstrap.Findings) {
	check := func(name, consequence, fix string) {
		if _, err := netip.ParseAddr(name); err == nil {
			return
		}
		if _, err := l.Host.Machine.LookupHost(ctx, name); err != nil {
			findings = append(findings, checks.NameUnresolved.Finding(name, fmt.Sprintf("does not resolve on this host (%v), so %s", err, consequence), fix))
		}
	}
	check(l.Cluster.ControlPlane.Host(), "the API server cannot be reached", "add the name to DNS or to /etc/hosts")
	for _, vcenter := range l.Cluster.VCenters {
		if l.IsControlPlane() && !vcenter.Address.IsValid() && l.Cluster.HTTPProxy == nil {
			check(vcenter.Server, "the cloud provider could not initialise any Node", "mend the host's DNS, or set vcenters[].address in cluster.yaml")
		}
	}
	return findings
}

// checkKubeletFlags finds flags, as an image's /etc/default/kubelet often has them, that would beat kubeadm's.
func (l *Local) checkKubeletFlags() (findings bootstrap.Findings) {
	commandLine, err := kubelet.LoadCommandLine(l.Host)
	if err != nil {
		return bootstrap.Findings{checks.NotChecked.Finding("kubelet.service", "its flags cannot be read: "+err.Error(), "check that the kubelet's package is installed")}
	}
	for _, planned := range [][2]string{
		{"cloud-provider", "external"}, {"config-dir", host.DropInDir}, {"hostname-override", l.Name}, {"node-ip", l.NodeIP()}, {"provider-id", l.ProviderID},
	} {
		name, value := planned[0], planned[1]
		if flag, set := commandLine.Get(name); set && flag.Source != host.KubeletFlagsEnv && flag.Value != value {
			findings = append(findings, checks.KubeletSettingHidden.As(bootstrap.SeverityError).Finding("--"+name,
				fmt.Sprintf("is set to %q in %s, which would hide the planned %q", flag.Value, flag.Source, value), "remove the flag from "+flag.Source))
		}
	}
	return findings
}
