package restore

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
)

// Changes reports whether a step changes the node.
func (s Step) Changes() bool { return s != Inspect && s != Probe }

// Take takes the request's step. Each can be taken again, and then does only what is left of it.
func (n *Node) Take(ctx context.Context) error {
	if n.Step == Register {
		return n.register(ctx)
	}
	if !n.IsControlPlane() || n.ID == "" {
		return diag.Inputf("the step %q is for a control plane, and only `kubeadm-vsphere restore` asks for it", n.Step)
	}
	journal, err := n.journal()
	if err != nil {
		return err
	}
	switch n.Step {
	case Pull:
		return n.pull(ctx)
	case Begin:
		return n.begin(journal)
	case Stop:
		return n.stop(ctx, journal)
	case Seed:
		return n.seed(ctx, journal)
	case Close:
		return n.advance(journal, Closed)
	case Finish:
		return errors.Join(n.Host.Remove(workDir), journalFile.Remove(n.Host))
	}
	return diag.Inputf("there is no step %q", n.Step)
}

// begin has the snapshot safe on the first control plane before any is stopped.
func (n *Node) begin(journal Journal) error {
	if journal.Stage != "" {
		return nil
	}
	if n.Survivor == "" {
		err := n.Host.Gate.Do("unpack "+IncomingFile, n.unpack)
		if err := errors.Join(err, n.Host.Remove(IncomingFile)); err != nil {
			return err
		}
	}
	earlier, found, _ := journalFile.Read(n.Host) // it has just been read without an error
	if err := n.advance(journal, Begun); err != nil || !found {
		return err
	}
	return n.Host.Remove(earlier.snapshotFile())
}

// snapshotFile is named for the attempt, so that an earlier one never resumes with a later one's snapshot.
func (a Attempt) snapshotFile() string { return workDir + "/" + a.ID + ".db" }

func (n *Node) unpack() error {
	incoming, incomingErr := n.Host.Resolve(IncomingFile)
	target, targetErr := n.Host.Resolve(n.snapshotFile())
	if err := errors.Join(incomingErr, targetErr); err != nil {
		return err
	}
	in, err := os.Open(incoming)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	read, err := archive.Read(in, out)
	if err == nil && read.SnapshotSHA256 != n.SnapshotSHA256 {
		err = errors.New("it is not the archive that was checked")
	}
	if err := errors.Join(err, out.Sync(), out.Close()); err != nil {
		return errors.Join(fmt.Errorf("the archive has not arrived whole: %w", err), os.Remove(target))
	}
	return nil
}
