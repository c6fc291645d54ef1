package staticpod

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// journal exists while there is something for the guard to clear up.
type journal struct {
	// Pending is a change that is not confirmed. Whoever holds the node's lock and finds one undoes it.
	Pending *record `json:"pending,omitempty"`
	// Leased is the Node's name while it may hold the cluster's lock.
	Leased string `json:"leased,omitempty"`
}

var journalFile = host.State[journal]{Name: "static-pods.json", Version: 1}

// record holds all that it takes to undo a change.
type record struct {
	Node  string `json:"node"`
	Edits []edit `json:"edits"`
	// Healthy lists the manifests whose pods were healthy before, and so must be afterwards.
	Healthy []string `json:"healthy,omitempty"`
}

type edit struct {
	Before kubelet.File `json:"before"`
	After  kubelet.File `json:"after"`
}

// JournalPath is the file that the guard goes by.
func JournalPath() string { return journalFile.Path() }

// UnderWay reports whether a change is running, or was cut off and is not yet cleared up.
func UnderWay(h *host.Host) bool { return h.Exists(journalFile.Path()) }

// note adds to the journal, and makes sure that it is acted on even if this process, or the machine, stops.
func (t Trial) note(ctx context.Context, add func(*journal)) error {
	if UnderWay(t.Host) {
		return t.editJournal(add)
	}
	if err := t.installGuard(ctx); err != nil {
		return err
	}
	if err := t.editJournal(add); err != nil {
		return err
	}
	return t.Host.Systemctl(ctx, "restart", "--no-block", GuardUnit)
}

func (t Trial) notePending(pending *record) error {
	return t.editJournal(func(j *journal) { j.Pending = pending })
}

func (t Trial) editJournal(change func(*journal)) error {
	state, _, err := journalFile.Read(t.Host)
	if err != nil {
		return err
	}
	change(&state)
	if state == (journal{}) {
		return journalFile.Remove(t.Host)
	}
	return journalFile.Write(t.Host, state)
}
