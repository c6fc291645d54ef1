package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// CheckHost finds what on this host would make kubeadm fail, or make a Node that is never initialised.
func (n *NodeSetup) CheckHost(ctx context.Context) bootstrap.Findings {
	findings := n.checkKubeletFlags()
	if n.Action == Init {
		findings = append(findings, n.checkSettings(ctx, n.initialKubeletConfig())...)
	}
	if !n.Host.Live() {
		return append(findings, checks.NotChecked.Finding(n.Name,
			"a copy of a node's files does not tell its programs, addresses, services or DNS", "run the command on the node"))
	}
	return slices.Concat(findings, n.checkVersions(ctx), n.CheckAddresses(), n.CheckLease(),
		n.CheckTools(), n.checkRuntime(), n.checkNames(ctx))
}

func (n *NodeSetup) checkVersions(ctx context.Context) (findings bootstrap.Findings) {
	wanted := n.Cluster.Minor()
	check := func(program string, ask func(context.Context) (*version.Version, error), mayLag int) {
		install := "install " + program + " " + n.Cluster.KubernetesVersion
		installed, err := ask(ctx)
		switch {
		case errors.Is(err, exec.ErrNotFound):
			findings = append(findings, checks.ProgramMissing.Finding(program, "is not installed, or not on the PATH", install))
		case err != nil:
			findings = append(findings, checks.ProgramMissing.Finding(program, "does not work: "+err.Error(), install))
		case int(installed.Minor()) > wanted || int(installed.Minor()) < wanted-mayLag:
			findings = append(findings, checks.VersionSkew.Finding(program,
				fmt.Sprintf("is v%s, which does not fit a cluster at %s", installed, n.Cluster.KubernetesVersion), install))
		}
	}
	check("kubeadm", n.Host.KubeadmVersion, 0)
	check("kubelet", n.Host.KubeletVersion, 3)
	return findings
}

// runtimeSockets lists where kubeadm looks for a container runtime.
func (n *NodeSetup) runtimeSockets() []string {
	if named := n.config(n.Action).NodeRegistration.CRISocket; named != "" {
		return []string{strings.TrimPrefix(named, "unix://")}
	}
	return []string{"/var/run/containerd/containerd.sock", "/var/run/crio/crio.sock", "/var/run/cri-dockerd.sock"}
}

func (n *NodeSetup) checkRuntime() bootstrap.Findings {
	sockets := n.runtimeSockets()
	if slices.ContainsFunc(sockets, n.Host.Exists) {
		return nil
	}
	return bootstrap.Findings{checks.RuntimeMissing.Finding(n.Name,
		"no container runtime listens at "+strings.Join(sockets, " or "),
		"start containerd or CRI-O; for another socket, patch nodeRegistration.criSocket in cluster.yaml")}
}

// checkNames resolves the endpoint and, where the cloud provider runs with the host's DNS, the vCenters.
func (n *NodeSetup) checkNames(ctx context.Context) (findings bootstrap.Findings) {
	check := func(name, consequence, fix string) {
		if _, err := netip.ParseAddr(name); err == nil {
			return
		}
		if _, err := n.Host.Machine.LookupHost(ctx, name); err != nil {
			findings = append(findings, checks.NameUnresolved.Finding(name,
				fmt.Sprintf("does not resolve on this host (%v), so %s", err, consequence), fix))
		}
	}
	check(n.Cluster.ControlPlane.Host(), "the API server cannot be reached", "add the name to DNS or to /etc/hosts")
	for _, vcenter := range n.Cluster.VCenters {
		if n.looksUp(vcenter) {
			check(vcenter.Server, "the cloud provider could not initialise any Node",
				"mend the host's DNS, or set vcenters[].address in cluster.yaml")
		}
	}
	return findings
}

// looksUp reports whether addons on this node need DNS to find a vCenter.
func (n *NodeSetup) looksUp(vcenter bootstrap.VCenter) bool {
	return n.IsControlPlane() && !vcenter.Address.IsValid() && n.Cluster.HTTPProxy == nil
}

// checkKubeletFlags finds flags, as an image's /etc/default/kubelet often has them, that would beat kubeadm's, and a unit that drops those.
func (n *NodeSetup) checkKubeletFlags() (findings bootstrap.Findings) {
	commandLine, err := kubelet.LoadCommandLine(n.Host)
	if err != nil {
		return bootstrap.Findings{checks.NotChecked.Finding("kubelet.service",
			"its flags cannot be read: "+err.Error(), cmp.Or(diag.Fix(err), "check that the kubelet's package is installed"))}
	}
	planned := []kubelet.Flag{
		{Name: "cloud-provider", Value: "external"}, {Name: "config-dir", Value: host.DropInDir},
		{Name: "hostname-override", Value: n.Name}, {Name: "node-ip", Value: n.NodeIP()}, {Name: "provider-id", Value: n.ProviderID},
	}
	if commandLine, err = commandLine.AfterKubeadm(planned); err != nil {
		return bootstrap.Findings{checks.NotChecked.Finding("kubelet.service", "its flags cannot be read: "+err.Error(), diag.Fix(err))}
	}
	var lost []string
	for _, wanted := range planned {
		if flag, set := commandLine.Get(wanted.Name); !set {
			lost = append(lost, "--"+wanted.Name)
		} else if flag.Value != wanted.Value && flag.Source != host.KubeletFlagsEnv {
			findings = append(findings, checks.KubeletSettingHidden.As(bootstrap.SeverityError).Finding("--"+flag.Name,
				fmt.Sprintf("is set to %q in %s, which would hide the planned %q", flag.Value, flag.Source, wanted.Value),
				"remove the flag from "+flag.Source))
		}
	}
	if len(lost) > 0 {
		unread := checks.KubeletFileUnread
		if n.Host.Live() { // a copy may lack the drop-in by chance
			unread = unread.As(bootstrap.SeverityError)
		}
		findings = append(findings, unread.Finding(host.KubeletFlagsEnv,
			"would not reach the kubelet through its unit, so the kubelet would start without "+strings.Join(lost, ", "),
			"install kubeadm's drop-in for the unit: `systemctl cat kubelet` must name this file as an EnvironmentFile "+
				"and have $KUBELET_KUBEADM_ARGS in ExecStart, and no later file may set that variable"))
	}
	return findings
}
