package certs

import "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"

// Unfinished is a renewal of expired certificates. Such a one is never undone, so the next run finishes it.
type Unfinished struct {
	// Restarted says that the files are written and the components have started with them, and only the proof is left.
	Restarted bool `json:"restarted"`
}

// Journal exists from before the first write of that renewal until it is proved.
var Journal = host.State[Unfinished]{Name: "certificates.json", Version: 1}
