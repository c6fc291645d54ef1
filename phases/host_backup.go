package phases

import (
	"context"
	"encoding/json"
	"path/filepath"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/backups"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/restore"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// HostBackup writes an archive of the control plane that it runs on.
func HostBackup() Workflow[*HostBackupRun] {
	scheduled := func(r *HostBackupRun) bool { return r.Scheduled }
	return Workflow[*HostBackupRun]{
		{Name: "identify", Summary: "Find which cluster this is", Required: true, Run: identifyForBackup},
		{Name: "backup", Summary: "Save etcd and the keys", Run: backUpOnce, When: func(r *HostBackupRun) bool { return !r.Scheduled }},
		{Name: "series", Summary: "Save etcd and the keys, and remove the oldest archives", Run: backUpInSeries, When: scheduled},
	}.guarded()
}

// HostBackupRun is one run of [HostBackup].
type HostBackupRun struct {
	Options
	// Out is the archive's path, and Recipient an age public key to encrypt it to.
	Out, Recipient string
	// Scheduled takes both from the timer's settings.
	Scheduled bool
	// RequestFile is how [Backup] passes on cluster.yaml and the control planes' VMs.
	RequestFile string

	// The run fills in the rest.

	Result   BackupResult
	Findings bootstrap.Findings

	frame
	host    *host.Host
	subject backups.Subject
}

// BackupResult describes a new archive. A dry run has only its File.
type BackupResult struct {
	File string `json:"file"`
	// Node is the control plane that it is from.
	Node       string    `json:"node"`
	Taken      time.Time `json:"taken,omitzero"`
	Kubernetes string    `json:"kubernetes,omitempty"`
	// Size is in bytes.
	Size      int64 `json:"size"`
	Encrypted bool  `json:"encrypted"`
	// Pruned lists the archives that the timer has removed.
	Pruned []string `json:"pruned,omitempty"`
}

func backupResult(file string, saved archive.Saved, recipient string) BackupResult {
	result := BackupResult{File: file, Size: saved.Size, Encrypted: recipient != ""}
	if saved.Archive != nil {
		result.Node, result.Taken, result.Kubernetes = saved.Node, saved.Taken, saved.Kubernetes
	}
	return result
}

func identifyForBackup(ctx context.Context, r *HostBackupRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	if r.Scheduled == (r.Out != "") || r.Scheduled && r.Recipient != "" {
		return diag.Inputf("give either --out, perhaps with --recipient, or --scheduled")
	}
	if r.host, err = rc.OpenNode(ctx, ""); err != nil {
		return err
	}
	switch cluster := rc.LoadedConfig(); {
	case r.RequestFile != "":
		if r.subject, err = readRequest[backups.Subject](r.RequestFile); err == nil {
			err = identity.CheckJoined(node.Server(r.host), r.subject.Cluster)
		}
	case cluster != nil && !r.Scheduled:
		r.subject, err = backups.NewSubject(&bootstrap.Plan{Cluster: cluster})
	default:
		r.subject, err = backups.Scheduled(r.host)
	}
	return err
}

// readRequest reads what a command on the workstation has sent to its part on a node.
func readRequest[Request any](file string) (request Request, _ error) {
	text, err := input.ReadBytes(file)
	if err != nil {
		return request, err
	}
	if err := json.Unmarshal(text, &request); err != nil {
		return request, diag.Problems{{File: file, Message: err.Error(), Fix: "leave out --request"}}
	}
	return request, nil
}

func backUpOnce(ctx context.Context, r *HostBackupRun) error {
	recipient, err := recipientOf(r.Out, r.Recipient)
	if err != nil {
		return err
	}
	file, err := filepath.Abs(r.Out)
	if err != nil {
		return err
	}
	if err := (archive.File{Path: file}).CheckReplaceable(); err != nil {
		return err
	}
	made, err := backups.Make(ctx, r.host, r.subject, file, recipient)
	if err != nil {
		return err
	}
	r.Result = backupResult(file, made.Saved, r.Recipient)
	return noteQuorum(r.rc, made)
}

func backUpInSeries(ctx context.Context, r *HostBackupRun) error {
	// A restore that goes wrong needs the earlier archives.
	notRestoring := func() bool { return restore.CheckFinished(r.host, "") == nil }
	made, pruned, err := backups.MakeNext(ctx, r.host, r.subject, notRestoring)
	if err != nil {
		return err
	}
	r.Result = backupResult(made.Path, made.Saved, r.subject.Cluster.Backups.Recipient)
	r.Result.Pruned = pruned
	if r.DryRun || made.NoQuorum != nil {
		return noteQuorum(r.rc, made)
	}
	if err := backups.Announce(ctx, r.host, made.Origin); err != nil {
		return r.rc.Note(checks.NotChecked.Finding(made.Node, "has a new backup that `status` will not know of: "+err.Error(), ""))
	}
	return nil
}

func noteQuorum(rc *run.Context, made *backups.Made) error {
	if made.NoQuorum == nil {
		return nil
	}
	return rc.Note(checks.BackupStale.Finding(made.Node,
		"has given what it last heard from the other members, which may be behind: "+made.NoQuorum.Error(),
		"keep the earlier archives too, and back up again once etcd has a quorum"))
}
