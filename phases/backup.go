package phases

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"filippo.io/age"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/backups"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

// Backup has a control plane run [HostBackup], and brings the archive to this machine. It needs no API server.
func Backup() Workflow[*BackupRun] {
	return Workflow[*BackupRun]{
		{Name: "load", Summary: "Read cluster.yaml and vCenter", Required: true, Run: loadForBackup},
		{Name: "backup", Summary: "Save etcd and the keys on a control plane, and fetch them", Run: backUpOverSSH},
	}
}

// BackupRun is one run of [Backup]. Close it afterwards.
type BackupRun struct {
	Options
	// Out is the archive's path, and Recipient an age public key to encrypt it to.
	Out, Recipient string

	// The run fills in the rest.

	Result   BackupResult
	Findings bootstrap.Findings

	frame
	plan      *bootstrap.Plan
	recipient age.Recipient
}

// requestFile is where a command on a node finds what the workstation tells it.
const requestFile = "request.json"

func loadForBackup(ctx context.Context, r *BackupRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	if r.recipient, err = recipientOf(r.Out, r.Recipient); err != nil {
		return err
	}
	if folder, err := os.Stat(filepath.Dir(r.Out)); r.Out == "" || err != nil || !folder.IsDir() {
		return diag.Problems{{
			Field: "--out", Message: fmt.Sprintf("%q is in no folder that exists", r.Out), Fix: "create the folder, or name a file in another",
		}}
	}
	if err := (archive.File{Path: r.Out}).CheckReplaceable(); err != nil {
		return err
	}
	r.plan, err = rc.Plan(ctx) // a cluster with faults needs its backup all the more
	return err
}

// recipientOf is nil for an archive that is not encrypted, whose name must then not say that it is.
func recipientOf(out, key string) (age.Recipient, error) {
	if key == "" && filepath.Ext(out) == ".age" {
		return nil, diag.Problems{{
			Field: "--out", Message: fmt.Sprintf("%q ends in .age, but would not be encrypted", out),
			Fix: "pass --recipient, or choose another name",
		}}
	}
	return archive.ParseRecipient(key)
}

// spooled is an archive that waits on a control plane.
type spooled struct {
	node     string
	machine  remote.Machine
	warnings bootstrap.Findings
}

func backUpOverSSH(ctx context.Context, r *BackupRun) error {
	source, err := r.spoolOnAny(ctx)
	if err != nil {
		return err
	}
	var saved archive.Saved
	err = r.rc.Gate.Do("save the archive of "+source.node+" as "+r.Out, func() (err error) {
		fetch := func(out io.Writer) error { return source.machine.TakeFile(ctx, backups.OutgoingFile, out) }
		saved, err = archive.Save(r.Out, r.recipient, fetch)
		return err
	})
	if err != nil {
		return err
	}
	r.Result = backupResult(r.Out, saved, r.Recipient)
	r.Result.Node = source.node
	return r.rc.Note(source.warnings...)
}

// spoolOnAny asks the control planes in turn. One without a quorum serves only if no other does.
func (r *BackupRun) spoolOnAny(ctx context.Context) (*spooled, error) {
	var best *spooled
	var failures bootstrap.Findings
	for _, node := range lists.Filter(r.plan.ControlPlanes(), func(n bootstrap.Node) bool { return !n.VM.Down() }) {
		made, err := r.spool(ctx, node)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			failure := converge.FailureOf("backup", node.Name, "the backup", err)
			r.rc.Progress.Printf("%s: %s", node.Name, failure[0].Message)
			failures = append(failures, failure...)
			continue
		}
		isStale := len(made.warnings) > 0
		if best == nil || !isStale {
			best, made = made, best
		}
		if made != nil && !r.DryRun {
			_ = made.machine.TakeFile(ctx, backups.OutgoingFile, io.Discard) // if it stays, the next backup replaces it
		}
		if !isStale {
			break
		}
	}
	switch {
	case best != nil:
		return best, nil
	case len(failures) > 0:
		return nil, stopsTheRun(failures)
	}
	return nil, bootstrap.Findings{checks.HostUnreachable.Finding(r.plan.Cluster.Name,
		"has no control plane that is up, so none can be backed up", "bring one back, or run `kubeadm-vsphere check`")}.Err()
}

func (r *BackupRun) spool(ctx context.Context, node bootstrap.Node) (*spooled, error) {
	machine, err := r.rc.Machine(ctx, node)
	if err != nil {
		return nil, err
	}
	subject, err := backups.NewSubject(r.plan)
	if err != nil {
		return nil, err
	}
	request, err := json.Marshal(subject)
	if err != nil {
		return nil, err
	}
	command := remote.Command{
		Args:  []string{"host", "backup", "--request", requestFile, "--out", backups.OutgoingFile},
		Files: map[string][]byte{requestFile: request},
	}
	if r.DryRun {
		command.Args = append(command.Args, "--dry-run")
	}
	defer r.rc.Progress.Working("Saving etcd and the keys on " + node.Name)()
	_, findings, err := remote.Result[BackupResult](ctx, machine, command)
	if failed, ran := errors.AsType[*remote.CommandError](err); ran {
		failed.Fix = cmp.Or(failed.Fix, "see that etcd runs there, and run this again")
	}
	return &spooled{node: node.Name, machine: machine, warnings: findings}, err
}
