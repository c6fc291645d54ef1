// Package release knows what differs between Kubernetes minor releases in the
// configuration of kubeadm, the kubelet and kube-proxy, and in the flags of the control plane.
package release

//go:generate sh -c "go run ./gen > known.new && mv known.new known.txt"

// The Kubernetes minor releases that this build knows.
const (
	// Oldest is the first on which day-2 commands work.
	Oldest = 29
	// OldestRendered is the first whose kubeadm reads v1beta4 files.
	OldestRendered = 31
	// NewestRun is the last whose real programs the tables come from. Those of later ones come from the source alone.
	NewestRun = 34
	Newest    = 37
)
