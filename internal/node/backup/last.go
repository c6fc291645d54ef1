package backup

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// LastAnnotation is on a control plane's Node, and has the time of the newest archive that its timer has written.
const LastAnnotation = "kubeadm-vsphere.dev/last-backup"

// Last reads that time. It is zero if there is none.
func Last(node *corev1.Node) time.Time {
	taken, _ := time.Parse(time.RFC3339, node.Annotations[LastAnnotation])
	return taken
}
