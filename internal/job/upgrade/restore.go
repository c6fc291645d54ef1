package upgrade

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/packages"
)

// Restore takes a node back to a backup. It needs no API server, since that may be what is broken, and never touches etcd's data.
type Restore struct {
	Backup    *backup.Backup
	Installer packages.Installer
	Kubelet   kubelet.Service

	host    *host.Host
	release *version.Version
	journal journal
}

// OpenRestore opens the named backup, or else that of the unfinished upgrade, or else the newest. It changes nothing.
func OpenRestore(ctx context.Context, installer packages.Installer, dir string) (r *Restore, err error) {
	r = &Restore{Installer: installer, host: installer.Host}
	if r.journal, _, err = journalState.Read(r.host); err != nil {
		return nil, err
	}
	const nameOne = "name the one to restore, from " + host.BackupDir
	switch {
	case dir != "":
		r.Backup, err = backup.Open(r.host, dir)
	case r.journal.Backup != "":
		r.Backup, err = backup.Open(r.host, r.journal.Backup)
	case r.journal.Touched:
		err = diag.Problems{{Message: "the unfinished upgrade to " + r.journal.To + " took no backup", Fix: nameOne}}
	case kubeadmIsAhead(ctx, r.host):
		const why = "kubeadm is newer than the kubelet, as when an upgrade stops before its backup, " +
			"so the newest backup may be an earlier upgrade's"
		err = diag.Problems{{Message: why, Fix: nameOne}}
	default:
		r.Backup, err = backup.Latest(r.host)
	}
	if err != nil {
		return nil, err
	}
	if r.release, err = version.ParseGeneric(r.Backup.Kubernetes); err != nil {
		return nil, diag.Problems{{
			File: r.Backup.Dir, Message: "does not say which release the node ran", Fix: "name another folder of " + host.BackupDir,
		}}
	}
	r.release = version.MajorMinor(r.release.Major(), r.release.Minor()).WithPatch(r.release.Patch())
	for _, name := range []packages.Package{packages.Kubeadm, packages.Kubelet} {
		if err := installer.Require(ctx, name, r.release); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func kubeadmIsAhead(ctx context.Context, h *host.Host) bool {
	kubeadm, err := h.KubeadmVersion(ctx)
	if err != nil {
		return false
	}
	installed, err := h.KubeletVersion(ctx)
	return err == nil && installed.LessThan(kubeadm)
}

// Check says what a restore risks on a control plane whose API server has moved on.
func (r *Restore) Check() bootstrap.Findings {
	manifests, _ := controlplane.ReadManifests(r.host) // a damaged one is a reason to restore
	apiServer := controlplane.Find(manifests, controlplane.APIServer)
	if apiServer == nil || apiServer.Version() == nil || apiServer.Version().Minor() <= r.release.Minor() {
		return nil
	}
	check := checks.VersionSkew
	if apiServer.Version().Minor() == r.release.Minor()+1 {
		check = check.As(bootstrap.SeverityWarning)
	}
	return bootstrap.Findings{check.Finding(string(controlplane.APIServer),
		fmt.Sprintf("goes back from v%s to v%s. Kubernetes does not promise that it can read what the newer one has stored, "+
			"and no kubelet or kube-proxy may be newer than it", apiServer.Version(), r.release),
		"finish the upgrade if that is possible; otherwise restore the workers first, "+
			"and if the API server then fails, restore etcd from the backup's snapshot by hand")}
}

// Run backs up the present files, puts back the packages and the saved files, and restarts the kubelet.
// It returns what is left for a person.
func (r *Restore) Run(ctx context.Context) (findings bootstrap.Findings, err error) {
	present := backup.Request{Reason: backup.BeforeRestore, Time: time.Now(), Paths: append(r.Backup.Paths(), host.NodeDir)}
	if installed, err := r.host.KubeletVersion(ctx); err == nil {
		present.Kubernetes = "v" + installed.String()
	}
	if _, err := backup.Take(ctx, r.host, present); err != nil {
		return nil, err
	}
	// Should this stop half way, the upgrade must not take its earlier steps for done.
	if r.journal.Touched && !r.host.Gate.DryRun {
		r.journal.KubeadmDone, r.journal.Restarted = false, false
		if err := journalState.Write(r.host, r.journal); err != nil {
			return nil, err
		}
	}
	// The packages bring their own unit files, so they come first.
	for _, name := range []packages.Package{packages.Kubeadm, packages.Kubelet} {
		if err := r.Installer.Install(ctx, name, r.release); err != nil {
			return nil, err
		}
	}
	keptEtcd, err := r.Backup.Restore(r.host)
	if err != nil {
		return nil, err
	}
	if keptEtcd {
		findings = append(findings, checks.NotRestored.Finding(host.EtcdManifest,
			"stays as it is, since an older etcd cannot read a newer one's data",
			"nothing, as long as the cluster works; the snapshot is "+r.Backup.Snapshot()))
	}
	if r.Backup.HasEtcd && r.Backup.Reason == backup.BeforeUpgrade {
		findings = append(findings, checks.NotRestored.Finding("cluster",
			"no object was restored: kubeadm-config, kubelet-config, CoreDNS, kube-proxy and the addons stay as the upgrade left them",
			"remove the cause and upgrade again; the earlier text of each ConfigMap that this tool edited is in "+r.Backup.Dir))
	}
	return findings, r.Kubelet.Restart(ctx)
}

// Finish forgets the unfinished upgrade, lifts its cordon and gives back the cluster's lock.
// dial is called only for those, and at most once. It must wait for the API server.
func (r *Restore) Finish(ctx context.Context, dial func(context.Context) (*kube.Client, error)) (findings bootstrap.Findings, _ error) {
	if !r.journal.Cordoned && !r.journal.Leased {
		// At most a worker's mark is left, and a worker's restore restarts no API server.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
	}
	connect := sync.OnceValues(func() (*kube.Client, error) { return dial(ctx) })
	name, gate := r.journal.Node, r.host.Gate
	undo := func(step func(*kube.Client) error, remains, command string) {
		client, err := connect()
		if err == nil {
			err = step(client)
		}
		if err != nil {
			findings = append(findings, checks.NotRestored.Finding(name, remains+": "+diag.Describe(err), "once it is healthy, run "+command))
		}
	}
	holder := clusterlock.ForUpgrade(name, !r.journal.Leased)
	uncordon := func(client *kube.Client) error { return client.Uncordon(ctx, gate, name) }
	unlock := func(client *kube.Client) error { return clusterlock.EndUpgrade(ctx, client, gate, holder) }
	if r.journal.Cordoned {
		undo(uncordon, "stays cordoned", "`kubectl uncordon "+name+"`")
	}
	if r.journal.Leased {
		undo(unlock, "still keeps other control planes from upgrading, and rollouts and removals from running", holder.FreeCommand())
	} else if name != "" && !r.host.Exists(host.APIServerManifest) {
		undo(unlock, "may still keep rollouts and removals from running", holder.FreeCommand())
	}
	return findings, journalState.Remove(r.host)
}
