package join

import "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"

// HasUnfinishedInit reports whether an init of this tool has begun on a machine, and has not ended.
func HasUnfinishedInit(h *host.Host) (bool, error) {
	attempt, found, err := attemptState.Read(h)
	return found && attempt.Action == Init, err
}
