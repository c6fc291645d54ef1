package upgrade

import (
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// journalState exists from a node's first change until its upgrade is finished or undone.
var journalState = host.State[journal]{Name: "upgrade.json", Version: 1}

// UnderWay reports whether the node has an unfinished upgrade.
func UnderWay(h *host.Host) bool { return h.Exists(journalState.Path()) }

// journal holds what a later run cannot see on the node. All else is looked at again.
type journal struct {
	Node string `json:"node"`
	From string `json:"from"`
	To   string `json:"to"`
	// Inputs is a digest of what kubeadm is given. Once it changes, kubeadm must run again.
	Inputs string `json:"inputs"`
	// WasReady is the Node's state before the upgrade, and Kept the settings that must outlast it.
	WasReady bool           `json:"wasReady"`
	Kept     kubelet.Fields `json:"kept,omitempty"`

	Backup string `json:"backup,omitempty"`
	// Leased says that this control plane may hold the Lease. It is written before that is taken. Any worker may have marked its Node.
	Leased bool `json:"leased,omitempty"`
	// Touched says that files may differ from the backup, which must then never be taken again.
	Touched bool `json:"touched,omitempty"`
	// KubeadmBegun and KubeadmDone differ where kubeadm has failed or was cut short.
	KubeadmBegun bool `json:"kubeadmBegun,omitempty"`
	KubeadmDone  bool `json:"kubeadmDone,omitempty"`
	// Cordoned says that the cordon is this upgrade's. Anybody else's stays.
	Cordoned  bool `json:"cordoned,omitempty"`
	Restarted bool `json:"restarted,omitempty"`
}

// unfinished says what state the node is in, and how to go on or back.
func (j journal) unfinished() bootstrap.Finding {
	var state []string
	switch {
	case j.Restarted:
		state = append(state, "kubeadm has finished and the new kubelet has started")
	case j.KubeadmDone:
		state = append(state, "kubeadm has finished, but the new kubelet has not been seen to run")
	case j.KubeadmBegun:
		state = append(state, "kubeadm has begun and not finished, and the kubelet is the old one")
	case j.Touched:
		state = append(state, "its files are prepared, and kubeadm has not run")
	default:
		state = append(state, "nothing that runs on it has changed")
	}
	if j.Cordoned {
		state = append(state, "it is cordoned")
	}
	if j.Leased && j.Touched {
		state = append(state, "other control planes wait for it")
	}
	if j.Touched {
		state = append(state, "kubelet rollouts and removals are refused meanwhile")
	}
	fix := "remove the cause and run the same command again, which resumes"
	if j.Touched && j.Backup != "" {
		fix += "; or go back with `kubeadm-vsphere upgrade restore " + j.Backup + "` and the same --install-command"
	}
	return checks.UpgradeUnfinished.Finding(j.Node, fmt.Sprintf("is on its way from %s to %s: %s", j.From, j.To, strings.Join(state, "; ")), fix)
}
