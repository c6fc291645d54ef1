// Package restore rebuilds a control plane around one copy of etcd's data: an archive's, or a surviving member's.
//
// The workstation judges, and has the control planes take their steps: Pull on all, Begin on the first, Stop on all, and Seed on the first.
// The usual init then starts that one, Register sees to its Node, the others join it, and Close and Finish end the restore.
package restore

import (
	"context"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

const (
	workDir = backup.SpoolDir + "/restore"
	// IncomingFile is where the workstation puts the archive, decrypted.
	IncomingFile = workDir + "/incoming.tar.gz"
)

// Step is what the workstation asks of a node.
type Step string

// The steps. Inspect and Probe change nothing.
const (
	Inspect  Step = ""
	Probe    Step = "probe"
	Pull     Step = "pull"
	Begin    Step = "begin"
	Stop     Step = "stop"
	Seed     Step = "seed"
	Register Step = "register"
	Close    Step = "close"
	Finish   Step = "finish"
)

// Request is a step, with all that any step needs.
type Request struct {
	Step Step `json:"step"`
	Attempt
	// SnapshotSize is that of an archive's snapshot.
	SnapshotSize int64 `json:"snapshotSize,omitempty"`
	// Keys is for Stop, and Peers, which are addresses, for Probe.
	Keys  archive.Keys `json:"keys,omitempty"`
	Peers []string     `json:"peers,omitempty"`
}

// Attempt is one restore, however often it is resumed.
type Attempt struct {
	ID string `json:"id"`
	Source
	// First is the control plane that gets the data, and that the others join.
	First  string         `json:"first"`
	Origin archive.Origin `json:"origin"`
	// Members lists every member that etcd is known to have had, in the source or since.
	Members []archive.Member `json:"members,omitempty"`
}

// Source says where the data is from. One of its fields is set.
type Source struct {
	SnapshotSHA256 string `json:"snapshotSHA256,omitempty"`
	Survivor       string `json:"survivor,omitempty"`
}

// Stage says how far a control plane has come.
type Stage string

// The stages, in their order. Only the first control plane has Begun, Seeded and Closed.
const (
	Begun    Stage = "begun"
	Stopping Stage = "stopping"
	Stopped  Stage = "stopped"
	Seeded   Stage = "seeded"
	// Closed says that only the journals are left to remove. A control plane without one is then not stopped again.
	Closed Stage = "closed"
)

// Journal is on a control plane from its first step to its last.
type Journal struct {
	Attempt
	Stage Stage `json:"stage"`
	// Kept is the folder with what the restore has replaced, and DataDir where etcd had its data.
	Kept    string `json:"kept,omitempty"`
	DataDir string `json:"dataDir,omitempty"`
	// Supersedes says that an earlier, unfinished restore had already changed this control plane.
	Supersedes bool `json:"supersedes,omitempty"`
	// Unlocked says that the lock which came back with the data is gone, so that any other is somebody's.
	Unlocked bool `json:"unlocked,omitempty"`
}

// hasChanged is false as long as the restore can be abandoned, as far as this control plane goes.
func (j Journal) hasChanged() bool { return j.Stage != Begun || j.Supersedes }

var journalFile = host.State[Journal]{Name: "restore.json", Version: 1}

// CheckFinished refuses a control plane in the middle of a restore, which would pass for a bare VM or for a new cluster.
func CheckFinished(h *host.Host, name string) error {
	journal, found, err := journalFile.Read(h)
	if !found || !journal.hasChanged() {
		return err
	}
	again := "run `kubeadm-vsphere restore` again with the archive of " + journal.Origin.Taken.Format(time.RFC3339)
	if journal.Survivor != "" {
		again = "run `kubeadm-vsphere restore --from-node " + journal.Survivor + "` again"
	}
	return bootstrap.Findings{checks.RestoreUnfinished.Finding(name, "is in the middle of a restore", again+", which resumes")}.Err()
}

// Runtime is the container runtime. [cri.Client] is the real one.
type Runtime interface {
	RemovePod(ctx context.Context, namespace, name string, grace time.Duration) error
	Pull(ctx context.Context, image string) error
	Run(context.Context, cri.Task) (string, error)
}

// Node is this VM in its part of a restore.
type Node struct {
	*node.Local
	Request
	// Runtime is nil but in tests.
	Runtime Runtime
}

func (n *Node) runtime() Runtime {
	if n.Runtime != nil {
		return n.Runtime
	}
	return cri.Client{Endpoint: SettingsOf(n.Files).NodeRegistration.CRISocket}
}

// journal returns this attempt's, which has no stage before the node's first step.
func (n *Node) journal() (Journal, error) {
	journal, found, err := journalFile.Read(n.Host)
	if journal.ID != n.ID {
		journal = Journal{Attempt: n.Attempt, Supersedes: found && journal.hasChanged()}
	}
	return journal, err
}

func (n *Node) advance(journal Journal, stage Stage) error {
	journal.Stage = stage
	return journalFile.Write(n.Host, journal)
}

func unsafe(subject, message, fix string) bootstrap.Finding {
	return checks.RestoreUnsafe.Finding(subject, message, fix)
}

func refusal(subject, message, fix string) error {
	return bootstrap.Findings{unsafe(subject, message, fix)}.Err()
}
