// Package bootstrap is the model of a kubeadm cluster on vSphere.
//
// A [Cluster] is what the operator asked for and a [Topology] is what vCenter
// reported. [NewPlan] joins the two into a [Plan], which says who each node is,
// and returns [Findings] for what it could not decide. Only [Load] and
// [LoadTopology] read the disk; nothing here uses the network or the clock.
package bootstrap

// APIVersion is the version of cluster.yaml and of topology files.
const APIVersion = "kubeadm-vsphere.dev/v1alpha1"

const ownDomain = "kubeadm-vsphere.dev/"

// The kinds of document that carry [APIVersion].
const (
	ClusterKind  = "Cluster"
	TopologyKind = "Topology"
)
