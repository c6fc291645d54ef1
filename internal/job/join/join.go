// Package join turns the VM that it runs on into a Kubernetes node: it checks
// the host and the cluster, and runs kubeadm init or join, or resumes one that was cut short.
package join

import (
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

// Action is the kubeadm command that makes the node.
type Action string

// The actions.
const (
	Init Action = "init"
	Join Action = "join"
)

// NodeSetup is this VM on its way into a cluster.
type NodeSetup struct {
	*node.Local
	State
	Action Action
	Args   Arguments
	Info   jointoken.Info
}

func refuse(finding bootstrap.Finding) error { return bootstrap.Findings{finding}.Err() }
