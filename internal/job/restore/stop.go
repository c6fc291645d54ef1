package restore

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

const kubeletPKI = host.KubeletDir + "/pki"

// staticPod is one of the control plane's, and how long it may take to end.
type staticPod struct {
	name  string
	grace time.Duration
}

// staticPods has etcd last, when nothing writes to it any more. An API server would wait a minute for its watches.
var staticPods = []staticPod{
	{"kube-vip", 10 * time.Second},
	{string(controlplane.ControllerManager), time.Second},
	{string(controlplane.Scheduler), time.Second},
	{string(controlplane.APIServer), 2 * time.Second},
	{string(controlplane.Etcd), 30 * time.Second},
}

// unfinishedWork is this tool's state about work on the control plane that is replaced.
var unfinishedWork = []string{
	staticpod.JournalPath(), certs.Journal.Path(), certs.KubeletJournal.Path(),
	host.StateDir + "/unfinished.json", host.StateDir + "/upgrade.json", host.StateDir + "/reset.json",
}

// etcdPorts are those of its clients and of its peers.
var etcdPorts = []uint16{2379, 2380}

// stop ends the control plane for good, and leaves the node as init and join need it, with the source's keys. Other pods keep running.
func (n *Node) stop(ctx context.Context, journal Journal) (err error) {
	if journal.Stage == "" || journal.Stage == Begun {
		if journal, err = n.keepFiles(ctx, journal); err != nil {
			return err
		}
	}
	if journal.Stage != Stopping {
		return nil
	}
	// The guard goes by this, and must put no manifest back from here on.
	if err := n.Host.Remove(staticpod.JournalPath()); err != nil {
		return err
	}
	if err := n.stopPods(ctx); err != nil {
		return err
	}
	if err := n.keepData(journal); err != nil {
		return err
	}
	for _, name := range unfinishedWork {
		if err := n.Host.Remove(name); err != nil {
			return err
		}
	}
	if err := n.replaceKeys(); err != nil {
		return err
	}
	return n.advance(journal, Stopped)
}

func (n *Node) keepFiles(ctx context.Context, journal Journal) (Journal, error) {
	h, wanted := n.Host, SettingsOf(n.Files).DataDir()
	journal.DataDir = wanted
	if text, err := h.ReadFile(host.EtcdManifest); err == nil {
		if etcd, err := controlplane.ParseManifest(controlplane.Etcd, text); err == nil {
			journal.DataDir = backup.DataDir(etcd)
		}
	}
	if journal.DataDir != wanted && h.Exists(memberIn(wanted)) {
		return journal, refusal(n.Name, "has etcd's data both in "+journal.DataDir+" and in "+wanted, "move away what is in "+wanted)
	}
	if slices.ContainsFunc([]string{host.CACertificate, host.CAKey, host.EtcdManifest, memberIn(journal.DataDir)}, h.Exists) {
		paths := slices.Concat([]string{host.KubernetesDir, kubeletPKI, host.KubeletConfig, host.KubeletFlagsEnv}, unfinishedWork)
		if n.Origin.EncryptionConfig != "" {
			paths = append(paths, n.Origin.EncryptionConfig)
		}
		kept, err := backup.Take(ctx, h, backup.Request{Reason: backup.BeforeRestore, Time: time.Now(), Paths: paths})
		if err != nil {
			return journal, err
		}
		journal.Kept = kept.Dir
	}
	journal.Stage = Stopping
	return journal, journalFile.Write(h, journal)
}

// stopPods removes the manifests too, so that no reboot brings the old member back.
func (n *Node) stopPods(ctx context.Context) error {
	h := n.Host
	if err := h.Systemctl(ctx, "stop", "kubelet"); err != nil {
		return err
	}
	for _, pod := range staticPods {
		if pod.name == "kube-vip" && !n.Cluster.ControlPlane.KubeVIP {
			continue // it is its owner's, and nothing would put it back
		}
		if err := h.Remove(path.Join(host.ManifestsDir, pod.name+".yaml")); err != nil {
			return err
		}
		err := h.Gate.Do("stop "+pod.name, func() error {
			return n.runtime().RemovePod(ctx, metav1.NamespaceSystem, pod.name+"-"+n.Name, pod.grace)
		})
		if err != nil {
			return diag.WithFix(err, "see that the container runtime runs, or reboot the VM; then run this again")
		}
	}
	open := answering(ctx, lists.Map(etcdPorts, func(port uint16) string { return netip.AddrPortFrom(n.IPs[0], port).String() }))
	if len(open) > 0 && !h.Gate.DryRun {
		return refusal(n.Name, "has stopped its etcd pod, and something still answers at "+term.List(open),
			"end that program, or reboot the VM; then run this again")
	}
	return nil
}

func memberIn(dataDir string) string { return path.Join(dataDir, "member") }

func (j Journal) keptMember() string { return path.Join(j.Kept, "etcd-member") }

// keepData moves etcd's data beside the files. What is there under its final name is whole.
func (n *Node) keepData(journal Journal) error {
	h, member := n.Host, memberIn(journal.DataDir)
	if !h.Exists(member) {
		return nil
	}
	if journal.Kept == "" {
		return fmt.Errorf("%s has appeared since the restore began", member)
	}
	if kept := journal.keptMember(); !h.Exists(kept) {
		if err := h.Gate.Do("move "+member+" to "+kept, func() error { return move(h, member, kept) }); err != nil {
			return err
		}
	}
	return h.Remove(member)
}

// move leaves the original if it had to copy, as from a disk of etcd's own.
func move(h *host.Host, from, to string) error {
	from, fromErr := h.Resolve(from)
	to, toErr := h.Resolve(to)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	if err := os.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	partial := to + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := os.CopyFS(partial, os.DirFS(from)); err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	syscall.Sync()
	return os.Rename(partial, to)
}
