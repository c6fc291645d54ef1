// Package release knows what differs between Kubernetes minor releases in the
// configuration of kubeadm, the kubelet and kube-proxy.
package release

//go:generate sh -c "go run ./gen > known.new && mv known.new known.txt"

// The Kubernetes minor releases that this build knows.
const (
	// Oldest is the first on which day-2 commands work.
	Oldest = 29
	// OldestRendered is the first whose kubeadm reads v1beta4 files.
	OldestRendered = 31
	Newest         = 37
)
