// Package backups makes archives on a control plane: one on request, or a series on a timer.
package backups

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"reflect"
	"time"

	"filippo.io/age"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Made is a new archive. In a dry run it has only its path.
type Made struct {
	archive.Saved
	Path string
	// NoQuorum is why the snapshot may be behind the cluster, or nil.
	NoQuorum error
}

// Make writes an archive of the control plane that it runs on. It needs etcd, and no API server. recipient may be nil.
func Make(ctx context.Context, h *host.Host, subject Subject, file string, recipient age.Recipient) (*Made, error) {
	if !h.Exists(host.APIServerManifest) {
		return nil, diag.WithFix(errors.New("this machine has no "+host.APIServerManifest), "run this on a control plane")
	}
	made := &Made{Path: file}
	err := h.Gate.Do("back up etcd and the keys to "+file, func() error {
		release, err := takeSpool(ctx, h)
		if err != nil {
			return err
		}
		defer release()
		return made.write(ctx, h, subject, recipient)
	})
	return made, err
}

func (m *Made) write(ctx context.Context, h *host.Host, subject Subject, recipient age.Recipient) error {
	source, err := backup.OpenSource(h)
	if err != nil {
		return err
	}
	etcd, err := backup.EtcdOf(source.APIServer)
	if err != nil {
		return err
	}
	if err := backup.CheckRoom(h, backup.SpoolDir, backup.DatabaseSize(h, source.DataDir()), source.DataDir()); err != nil {
		return err
	}
	a, err := source.Describe(ctx)
	if err != nil {
		return err
	}
	m.NoQuorum = etcd.CheckQuorum(ctx, h)
	a.Taken = time.Now().UTC().Truncate(time.Second)
	if err := etcd.Save(ctx, h, snapshotFile); err != nil {
		return fmt.Errorf("take a snapshot of etcd at %s: %w", etcd.URL, err)
	}
	// No lock keeps a rotation out, since a timer that held the node's would make other commands fail.
	if after, err := backup.ReadKeys(h, a.EncryptionConfig); err != nil {
		return err
	} else if !reflect.DeepEqual(after, a.Keys) {
		return diag.WithFix(errors.New("the keys have changed during the snapshot, so they may not fit it"), "run this again")
	}
	subject.label(a)
	return m.save(h, a, source.DataDir(), recipient)
}

func (m *Made) save(h *host.Host, a *archive.Archive, dataDir string, recipient age.Recipient) error {
	spooled, spooledErr := h.Resolve(snapshotFile)
	target, targetErr := h.Resolve(m.Path)
	if err := errors.Join(spooledErr, targetErr); err != nil {
		return err
	}
	snapshot, err := os.Open(spooled)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	info, err := snapshot.Stat()
	if err != nil {
		return err
	}
	if err := backup.CheckRoom(h, path.Dir(m.Path), info.Size(), dataDir); err != nil {
		return err
	}
	m.Saved, err = archive.Save(target, recipient, func(out io.Writer) error { return a.Write(out, snapshot) })
	return err
}
