package reset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Step is one change. Text reads as an order.
type Step struct {
	Text string
	do   func(context.Context) error
}

// Kept is something that stays, and that a person should know of.
type Kept struct {
	Path string `json:"path"`
	// Holds says what is in it.
	Holds string `json:"holds"`
}

const cniDir = "/etc/cni/net.d"

var (
	// The files and links of these pod networks are made by their pods, and so again after a join.
	networkFile = regexp.MustCompile(`antrea|calico|canal|cilium|flannel|istio|kube-?ovn|kuberouter|multus|nsx|ovn-kubernetes|weave`)
	networkLink = regexp.MustCompile(`^(cni0|flannel(-v6)?\.\d+|vxlan(-v6)?\.calico|cilium_(host|vxlan|geneve)|kube-bridge|kube-ipvs0)$`)

	// membershipState is this tool's state about a node. The records of the host's preparation stay, as the preparation does.
	membershipState = []string{
		"files.json", "applied.json", "kubelet.json", "kubelet-agent.json", "static-pods.json", "upgrade.json", "unfinished.json",
		"certificates.json", "kubelet-certificates.json", "backups.json", "restore.json", "spool",
	}
)

// ownedPaths lists what is deleted whole after kubeadm has done its part, whether or not it exists.
func (r *Reset) ownedPaths() (paths []string) {
	if r.journal.EtcdData != "" {
		paths = append(paths, r.journal.EtcdData)
	}
	// The next Node may get another podCIDR than the one that these remember.
	paths = append(paths, "/run/flannel/subnet.env", "/var/lib/cni/flannel", "/var/lib/cni/networks/cbr0", host.NodeDir, host.RunDir)
	return append(paths, lists.Map(membershipState, func(name string) string { return path.Join(host.StateDir, name) })...)
}

func (r *Reset) plan(ctx context.Context) error {
	r.Steps, r.Kept = nil, []Kept{}
	if err := r.planUnits(ctx); err != nil {
		return err
	}
	if r.journal.Kubeadm {
		r.Steps = append(r.Steps,
			Step{"stop the kubelet", r.stopKubelet},
			Step{"run kubeadm reset, which deletes all pods and keys", r.runKubeadm})
	}
	if err := errors.Join(r.planNetworkFiles(), r.planLinks()); err != nil {
		return err
	}
	for _, name := range r.ownedPaths() {
		r.planRemoval(name)
	}
	r.noteKept()
	return nil
}

func (r *Reset) planRemoval(name string) {
	if _, err := r.Host.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		r.Steps = append(r.Steps, Step{"remove " + name, func(context.Context) error { return r.Host.Remove(name) }})
	}
}

// planUnits comes first, since the agent would start the kubelet again. A unit that a package owns is only disabled.
func (r *Reset) planUnits(ctx context.Context) error {
	for _, unit := range r.Units {
		state, err := r.Host.Unit(ctx, unit, "UnitFileState", "ActiveState")
		if err != nil {
			return err
		}
		file := "/etc/systemd/system/" + unit
		runs := state["ActiveState"] == "active" || state["ActiveState"] == "activating"
		if state["UnitFileState"] == "enabled" || runs {
			r.Steps = append(r.Steps, Step{"stop and disable " + unit, func(ctx context.Context) error {
				return r.Host.Systemctl(ctx, "disable", "--now", unit)
			}})
		}
		if state["UnitFileState"] != "masked" && r.Host.Exists(file) {
			r.Steps = append(r.Steps, Step{"remove " + file, func(ctx context.Context) error {
				if err := r.Host.Remove(file); err != nil {
					return err
				}
				return r.Host.Systemctl(ctx, "daemon-reload")
			}})
		}
	}
	for _, file := range r.DropIns {
		if r.Host.Exists(file) {
			r.Steps = append(r.Steps, Step{"remove " + file, func(context.Context) error { return r.Host.Remove(file) }})
		}
	}
	return nil
}

// planNetworkFiles comes after kubeadm's step, since the runtime needs them to take pods off the network.
func (r *Reset) planNetworkFiles() error {
	entries, err := r.Host.ReadDir(cniDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		name := path.Join(cniDir, entry.Name())
		switch {
		case entry.IsDir(), strings.HasPrefix(entry.Name(), "."):
		case networkFile.MatchString(entry.Name()):
			r.planRemoval(name)
		default:
			r.Kept = append(r.Kept, Kept{name, "a pod network's configuration that nothing is known to write again"})
		}
	}
	return nil
}

func (r *Reset) planLinks() error {
	interfaces, err := r.Host.Interfaces()
	for _, nic := range interfaces {
		if networkLink.MatchString(nic.Name) {
			r.Steps = append(r.Steps, Step{"delete the link " + nic.Name, func(ctx context.Context) error {
				return r.Host.Run(ctx, change.Command{Name: "ip", Args: []string{"link", "delete", nic.Name}})
			}})
		}
	}
	if _, _, held := r.heldVirtualIP(interfaces); held {
		r.Steps = append(r.Steps, Step{"give up the endpoint's address " + r.journal.VirtualIP, r.releaseVirtualIP})
	}
	return err
}

func (r *Reset) heldVirtualIP(interfaces host.Interfaces) (nic string, prefix netip.Prefix, held bool) {
	address, _ := netip.ParseAddr(r.journal.VirtualIP)
	prefix = netip.PrefixFrom(address, address.BitLen())
	holder, found := interfaces.Holder(address)
	return holder.Name, prefix, found && slices.Contains(holder.Addresses, prefix)
}

// releaseVirtualIP looks again, since a kube-vip that was stopped in good order has done that itself.
func (r *Reset) releaseVirtualIP(ctx context.Context) error {
	interfaces, err := r.Host.Interfaces()
	nic, prefix, held := r.heldVirtualIP(interfaces)
	if !held {
		return err
	}
	return r.Host.Run(ctx, change.Command{Name: "ip", Args: []string{"address", "delete", prefix.String(), "dev", nic}})
}

func (r *Reset) noteKept() {
	for _, kept := range []Kept{
		{host.BackupDir, "backups, with private keys and Secrets"},
		{host.KubernetesDir + "/tmp", "kubeadm's backups, perhaps of etcd"},
		{"/etc/kubeadm-vsphere", "your own files, perhaps with logins"},
		{"/var/lib/etcd/member", "etcd's data, which no manifest of kubeadm's names; a control plane cannot join while it is there"},
	} {
		if entries, _ := r.Host.ReadDir(kept.Path); len(entries) > 0 && kept.Path != r.journal.EtcdData {
			r.Kept = append(r.Kept, kept)
		}
	}
}

// Run takes the steps. If it is cut off, a new inspection finds what is left to do.
func (r *Reset) Run(ctx context.Context) error {
	if len(r.Steps) == 0 {
		return journalFile.Remove(r.Host)
	}
	if r.Host.Gate.DryRun {
		for _, step := range r.Steps {
			r.Host.Gate.Expect(step.Text)
		}
		return nil
	}
	if err := journalFile.Write(r.Host, r.journal); err != nil {
		return err
	}
	for _, step := range r.Steps {
		r.Progress.Printf("%s", step.Text)
		if err := step.do(ctx); err != nil {
			return diag.WithFix(err, "mend the cause and run this command again, which goes on from here")
		}
	}
	return journalFile.Remove(r.Host)
}

// stopKubelet looks at the mounts again, once nothing can add to them.
func (r *Reset) stopKubelet(ctx context.Context) error {
	if err := r.Host.Systemctl(ctx, "stop", "kubelet"); err != nil {
		return err
	}
	return r.checkMounts()
}

// runKubeadm keeps kubeadm from the cluster and from etcd: it would remove a member by its address, and
// where it finds no manifest, empty /var/lib/etcd.
func (r *Reset) runKubeadm(ctx context.Context) error {
	args := []string{"reset", "--force", "--skip-phases=remove-etcd-member", "--kubeconfig=" + os.DevNull}
	if r.journal.CRISocket != "" {
		args = append(args, "--cri-socket="+r.journal.CRISocket)
	}
	var output bytes.Buffer
	if err := r.Host.Kubeadm(ctx, &output, args...); err != nil {
		return err
	}
	// kubeadm only warns of what it could not do, and etcd must not lose its files while it runs.
	for line := range strings.Lines(output.String()) {
		if _, what, failed := strings.Cut(line, "[reset] Failed to "); failed {
			return diag.WithFix(fmt.Errorf("kubeadm reset failed to %s", strings.TrimSpace(what)),
				"see that the container runtime runs; if pods cannot be stopped, reboot the VM")
		}
	}
	if left := lists.Filter(kubeadmFiles, r.Host.Exists); len(left) > 0 {
		return fmt.Errorf("kubeadm reset has left %s", strings.Join(left, ", "))
	}
	return nil
}
