package restore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// seed makes the data folder of a new etcd cluster, whose one member is this node.
func (n *Node) seed(ctx context.Context, journal Journal) error {
	switch journal.Stage {
	case Seeded, Closed:
		return nil
	case Stopped:
	default:
		return fmt.Errorf("%s has not been stopped", n.Name)
	}
	// Stopping has emptied that folder, and the new data appears in it whole.
	if dataDir := SettingsOf(n.Files).DataDir(); !n.Host.Exists(memberIn(dataDir)) {
		etcd, err := n.renderEtcd(ctx)
		if err != nil {
			return err
		}
		err = n.Host.Gate.Do("restore etcd's data to "+dataDir, func() error { return n.restoreData(ctx, etcd, dataDir, n.database(journal)) })
		if err != nil {
			return err
		}
	}
	if err := n.advance(journal, Seeded); err != nil {
		return err
	}
	return n.Host.Remove(workDir)
}

func (n *Node) database(journal Journal) string {
	if n.Survivor != "" {
		return backup.Database(journal.keptMember())
	}
	return n.snapshotFile()
}

// renderEtcd has kubeadm say which image, name and address the member will have. init writes the manifest again.
func (n *Node) renderEtcd(ctx context.Context) (*controlplane.Manifest, error) {
	h := n.Host
	if _, err := node.WriteFiles(h, n.Files); err != nil {
		return nil, err
	}
	if err := h.Systemctl(ctx, "stop", "kubelet"); err != nil {
		return nil, err
	}
	if err := h.Kubeadm(ctx, n.Progress, "init", "phase", "etcd", "local", "--config", host.InitConfig); err != nil {
		return nil, err
	}
	text, err := h.ReadFile(host.EtcdManifest)
	if err := errors.Join(err, h.Remove(host.EtcdManifest)); err != nil {
		return nil, err
	}
	return controlplane.ParseManifest(controlplane.Etcd, text)
}

func (n *Node) restoreData(ctx context.Context, etcd *controlplane.Manifest, dataDir, database string) error {
	h, staging := n.Host, path.Join(dataDir, "restoring")
	if err := errors.Join(h.Mkdir(dataDir, 0o700), h.Remove(staging)); err != nil {
		return err
	}
	tool := snapshotTool{runtime: n.runtime(), task: cri.Task{
		Name: "etcd-restore", Image: etcd.Container().Image, CgroupDriver: SettingsOf(n.Files).CgroupDriver,
		Mounts: []cri.Mount{{Path: path.Dir(database), ReadOnly: true}, {Path: dataDir}},
	}}
	revision, err := tool.revision(ctx, database)
	if err != nil {
		return err
	}
	name, peer := etcd.Args().Value("name"), etcd.Args().Value("initial-advertise-peer-urls")
	_, err = tool.run(ctx, "restore", database, "--data-dir="+staging,
		"--name="+name, "--initial-advertise-peer-urls="+peer, "--initial-cluster="+name+"="+peer,
		// Another token gives another cluster ID, which no old member takes for its own.
		"--initial-cluster-token="+n.ID,
		// A member's own database has no digest at its end.
		"--skip-hash-check="+strconv.FormatBool(n.Survivor != ""),
		"--bump-revision="+strconv.FormatInt(revisionBump(revision, time.Now()), 10), "--mark-compacted")
	if err != nil {
		return err
	}
	if err := move(h, memberIn(staging), memberIn(dataDir)); err != nil {
		return err
	}
	return h.Remove(staging)
}

// revisionBump takes a revision beyond any that a client has seen, so that every watch starts over. A fixed amount would
// give a second restore the revisions of the first. So it goes by the clock, at more a second than a cluster can write.
func revisionBump(revision int64, now time.Time) int64 {
	const perMillisecond, withoutClock = 10, 1_000_000_000
	if bump := now.UnixMilli()*perMillisecond - revision; bump > 0 {
		return bump
	}
	return withoutClock
}

// snapshotTool runs the snapshot commands of etcd's own image, which write the data in the format of the etcd that will read it.
type snapshotTool struct {
	runtime Runtime
	task    cri.Task
}

// run falls back on etcdctl, which has these commands up to 3.5, since not every image of 3.5 has etcdutl.
func (t snapshotTool) run(ctx context.Context, args ...string) (output string, err error) {
	for _, program := range []string{"etcdutl", "etcdctl"} {
		t.task.Command = append([]string{program, "snapshot"}, args...)
		if output, err = t.runtime.Run(ctx, t.task); !errors.Is(err, cri.ErrNoProgram) {
			break
		}
	}
	return output, err
}

// revision also has the tool check the database's integrity.
func (t snapshotTool) revision(ctx context.Context, database string) (int64, error) {
	output, err := t.run(ctx, "status", database, "--write-out=json")
	if err != nil {
		return 0, err
	}
	var status struct{ Revision int64 }
	if err := json.Unmarshal([]byte(output), &status); err != nil || status.Revision <= 0 {
		return 0, fmt.Errorf("the status of %s shows no revision: %.200q", database, output)
	}
	return status.Revision, nil
}
