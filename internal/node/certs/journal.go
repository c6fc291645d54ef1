package certs

import (
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Unfinished is a renewal of expired certificates. Such a one is never undone, so the next run finishes it.
type Unfinished struct {
	// Restarted says that the files are written and the components have started with them, and only the proof is left.
	Restarted bool `json:"restarted"`
	// Time is when they were restarted.
	Time time.Time `json:"time,omitzero"`
}

// Journal exists from before the first write of that renewal until it is proved.
var Journal = host.State[Unfinished]{Name: "certificates.json", Version: 1}

// Unproved names certificates of the kubelet that may be written, and that it has not been seen to use.
type Unproved struct {
	Names []string `json:"names"`
}

// KubeletJournal exists from before the first write of those until the kubelet uses them.
var KubeletJournal = host.State[Unproved]{Name: "kubelet-certificates.json", Version: 1}
