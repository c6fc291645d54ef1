// Package clusterlock keeps upgrades, changes to a control plane, kubelet rollouts and removals apart.
//
// The lock is one Lease. A control plane's upgrade or change holds it until it is finished or undone. A rollout or a
// removal renews it while it runs. Workers upgrade side by side and may not write a Lease, so each marks its
// own Node instead. Both sides write first and then look for the other, so two that start at once never both go on.
package clusterlock

import (
	"fmt"
	"os"
	"os/user"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// Holder is a command that holds the lock, or wants it. Its JSON is stored.
type Holder struct {
	Command string    `json:"command"`
	Machine string    `json:"machine,omitempty"`
	User    string    `json:"user,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	// Node is set for an upgrade or a change only. Worker says that it marks its Node and leaves the Lease alone.
	Node   string `json:"-"`
	Worker bool   `json:"-"`

	// deadNode is the node whose unfinished upgrade a removal may take the lock from.
	deadNode string
}

const rolloutCommand = "kubelet rollout"

// ForRollout describes this process as a kubelet rollout.
func ForRollout() Holder { return thisProcess(rolloutCommand) }

// ForRemoval describes this process as the removal of a node. dead says that the node is gone, or proved stopped.
func ForRemoval(node string, dead bool) Holder {
	holder := thisProcess("remove " + node)
	if dead {
		holder.deadNode = node
	}
	return holder
}

// ForUpgrade describes this process as the upgrade of the node that it runs on.
func ForUpgrade(node string, worker bool) Holder {
	holder := thisProcess(upgradeCommand)
	holder.Node, holder.Worker = node, worker
	return holder
}

// ForChange describes this process as a command that changes the control plane that it runs on. It holds the lock as an upgrade does.
func ForChange(node, command string) Holder {
	holder := thisProcess(command)
	holder.Node = node
	return holder
}

func (h Holder) isChange() bool { return h.Node != "" && h.Command != upgradeCommand }

// identity is the Lease's holderIdentity for an upgrade or a change.
func (h Holder) identity() string {
	if h.isChange() {
		return changePrefix + h.Node
	}
	return h.Node
}

func thisProcess(command string) Holder {
	holder := Holder{Command: command, User: os.Getenv("SUDO_USER"), Since: time.Now().UTC().Truncate(time.Second)}
	holder.Machine, _ = os.Hostname() // only shown to people
	if current, err := user.Current(); err == nil && holder.User == "" {
		holder.User = current.Username
	}
	return holder
}

// Succeeds reports whether h may take the lock over from other: it is the same command, or removes other's dead node.
func (h Holder) Succeeds(other Holder) bool {
	if other.Node != "" {
		return other.identity() == h.identity() || other.Node == h.deadNode
	}
	return other.Command == h.Command
}

// origin says who started the command, where and when, as far as that is known.
func (h Holder) origin() string {
	text := "started"
	if h.User != "" {
		text += " by " + h.User
	}
	if h.Machine != "" {
		text += " on " + h.Machine
	}
	if h.Since.IsZero() {
		return text + " at an unknown time"
	}
	return text + " at " + h.Since.UTC().Format("2006-01-02 15:04 MST")
}

// FreeCommand is the kubectl command that ends the hold by hand.
func (h Holder) FreeCommand() string {
	if h.Worker {
		return fmt.Sprintf("`kubectl annotate node %s %s-`", h.Node, markAnnotation)
	}
	return fmt.Sprintf("`kubectl -n %s delete lease %s`", leaseNamespace, leaseName)
}

// refusal is what another command is told while h holds the lock.
func (h Holder) refusal() bootstrap.Finding {
	if h.Node == "" {
		again := "`kubeadm-vsphere " + h.Command + "`"
		if h.Command == rolloutCommand {
			again += " or `kubeadm-vsphere up`" // which takes the lock under that name
		}
		return checks.ClusterLocked.Finding(h.Command,
			fmt.Sprintf("holds the cluster's lock, and was %s. Two commands at once could take down too many nodes", h.origin()),
			fmt.Sprintf("wait for it or, if it was killed, run %s again, from any machine. "+
				"If it was killed and is not to be finished, run %s", again, h.FreeCommand()))
	}
	if h.isChange() {
		return checks.ClusterLocked.Finding(h.Command,
			fmt.Sprintf("holds the cluster's lock for %s, and was %s. Two control planes at once could cost etcd its quorum", h.Node, h.origin()),
			fmt.Sprintf("wait for it; if it was killed, that node undoes the change and frees the lock as soon as it runs. "+
				"If its VM is gone for good, run `kubeadm-vsphere remove %s`, or %s", h.Node, h.FreeCommand()))
	}
	risk := "Two control planes at once could cost etcd its quorum"
	if h.Worker {
		risk = "A rollout or a removal meanwhile could take down too many nodes"
	}
	return checks.UpgradeUnderWay.Finding(h.Node,
		fmt.Sprintf("has not finished its `kubeadm-vsphere upgrade`, %s. %s", h.origin(), risk),
		fmt.Sprintf("wait for it or, if it has stopped, run the same command or `kubeadm-vsphere upgrade restore` there. "+
			"If its VM is off or gone for good, run `kubeadm-vsphere remove %s`. "+
			"If it was finished by hand, or cannot be finished or removed yet, run %s", h.Node, h.FreeCommand()))
}
