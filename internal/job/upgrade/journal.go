package upgrade

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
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
	// Leased says that this control plane may hold the Lease. It is written before that is taken.
	// Any worker may have marked its Node.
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
		fix += "; or go back with `kubeadm-vsphere upgrade restore " + j.Backup + "` and any --install-command that the upgrade had"
	}
	return checks.UpgradeUnfinished.Finding(j.Node,
		fmt.Sprintf("is on its way from %s to %s: %s", j.From, j.To, strings.Join(state, "; ")), fix)
}

// openJournal resumes the journal on disk, or makes one in memory.
func (u *NodeUpgrade) openJournal() error {
	given, err := json.Marshal(struct {
		Files            map[string][]byte
		Cluster, Kubelet string
	}{u.Files, u.Templates.ClusterConfiguration, u.Templates.KubeletConfiguration})
	if err != nil {
		return err
	}
	to, inputs := "v"+u.Target.String(), fmt.Sprintf("%x", sha256.Sum256(given))
	switch {
	case !u.journal.Touched && !u.journal.Cordoned:
		// Nothing of an earlier run is worth keeping, and it may have had another target.
		u.begun = u.begun && u.journal.To == to
		u.journal = journal{
			Node: u.Name, From: u.object.Status.NodeInfo.KubeletVersion, To: to,
			WasReady: kube.Ready(u.object), Backup: u.journal.Backup, Leased: u.journal.Leased,
		}
	case u.journal.To != to:
		return diag.Problems{{
			Field:   "kubernetesVersion",
			Message: fmt.Sprintf("is %s, but this node's upgrade to %s is not finished", to, u.journal.To),
			Fix: "finish that one with its own bundle, or undo it with `kubeadm-vsphere upgrade restore`; " +
				"if it was finished by hand, delete " + journalState.Path(),
		}}
	case u.journal.Inputs != inputs:
		u.journal.KubeadmDone, u.journal.Restarted = false, false
	}
	u.journal.Inputs = inputs
	if !u.journal.Restarted {
		u.journal.Kept = localSettings(u.files.Kubelet)
	}
	return nil
}

// localSettings returns what is in effect from drop-ins other than the pool's, which an upgrade must not change.
func localSettings(config *kubelet.Config) kubelet.Fields {
	fields := kubelet.Fields{}
	for name, setting := range config.Settings {
		inDropIn := config.DropInDir != "" && strings.HasPrefix(setting.Source, config.DropInDir+"/")
		if inDropIn && setting.Source != host.PoolDropIn && !setting.IsWholeMap() {
			fields[name] = setting.Value
		}
	}
	return fields
}

// From is the kubelet's release before the upgrade.
func (u *NodeUpgrade) From() string { return u.journal.From }

// BackupDir is the folder of this upgrade's backup, once there is one.
func (u *NodeUpgrade) BackupDir() string { return u.journal.Backup }

// Unfinished says what state an upgrade has left the node in. It is empty where none is under way.
func (u *NodeUpgrade) Unfinished() bootstrap.Findings {
	if !u.begun {
		return nil
	}
	return bootstrap.Findings{u.journal.unfinished()}
}

// record changes the journal, on disk first.
func (u *NodeUpgrade) record(edit func(*journal)) error {
	next := u.journal
	edit(&next)
	if !u.Host.Gate.DryRun {
		if err := journalState.Write(u.Host, next); err != nil {
			return err
		}
		u.begun = true
	}
	u.journal = next
	return nil
}
