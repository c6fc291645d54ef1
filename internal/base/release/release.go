// Package release knows what differs between Kubernetes minor releases in the
// configuration of kubeadm, the kubelet and kube-proxy, and in the flags of the control plane.
package release

import "k8s.io/apimachinery/pkg/util/version"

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

// IsBefore reports whether both texts are versions and the first is the earlier.
func IsBefore(a, b string) bool {
	first, errA := version.ParseGeneric(a)
	second, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && first.LessThan(second)
}
