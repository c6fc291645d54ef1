package converge

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
)

// Area says what a change is made to.
type Area string

// The areas.
const (
	AreaVM           Area = "vm"
	AreaHost         Area = "host"
	AreaNode         Area = "node"
	AreaControlPlane Area = "control-plane"
	AreaKubelet      Area = "kubelet"
	AreaAddon        Area = "addon"
)

// The actions, besides those of apply.
const (
	Create  = "create"
	PowerOn = "power-on"
	Destroy = "destroy"
	Prepare = "prepare"
	Init    = "init"
	Join    = "join"
	Upgrade = "upgrade"
	Update  = "update"
	Remove  = "remove"
)

// Change is one thing that differs from cluster.yaml, and what is done about it. It shows no secret.
type Change struct {
	Area    Area   `json:"area"`
	Action  string `json:"action"`
	Subject string `json:"subject"`
	Diff    string `json:"diff"`
}

// IsLike reports whether two changes differ in no more than their diff.
func (c Change) IsLike(other Change) bool {
	return c.Area == other.Area && c.Action == other.Action && c.Subject == other.Subject
}

// InstallProgram is the step of a host's preparation that the workstation takes itself.
const InstallProgram = "install this build of kubeadm-vsphere"

func lines(texts []string) string { return strings.Join(texts, "\n") + "\n" }

// HostChanges lists the hosts to prepare.
func (w *Work) HostChanges() []Change {
	return lists.Map(lists.Filter(w.Nodes, Node.NeedsHost), func(n Node) Change {
		return Change{AreaHost, Prepare, n.Name, lines(n.Report.HostSteps)}
	})
}

// InitChanges lists the start of the cluster, if that is to come.
func (w *Work) InitChanges() []Change {
	if w.Init == nil {
		return nil
	}
	return []Change{{AreaNode, Init, w.Init.Name, w.describe(*w.Init)}}
}

// JoinChanges lists the nodes to add.
func (w *Work) JoinChanges() []Change {
	return lists.Map(w.Joins, func(n Node) Change { return Change{AreaNode, Join, n.Name, w.describe(n)} })
}

func (w *Work) describe(n Node) string {
	text := fmt.Sprintf("%s at %s, in pool %s, on the VM %s", w.target, n.NodeIP(), n.Pool.Name, n.VM.Path)
	switch {
	case n.Report.Stage == Bare && n.Object != nil:
		text += "; it has lost its files, and takes its Node back"
	case n.Report.Stage != Bare && n.Report.Stage != "":
		text += "; resumed"
	}
	if w.watched && n.IsControlPlane() {
		text += "\nenable " + watchers.Unit
	}
	return text + "\n"
}

// UpgradeChanges lists the upgrades of the nodes that are wanted.
func (w *Work) UpgradeChanges(wanted func(Node) bool) []Change {
	return lists.Map(lists.Filter(w.Upgrades, wanted), func(n Node) Change {
		text := fmt.Sprintf("%s to %s, with a drain", n.Object.Status.NodeInfo.KubeletVersion, w.target)
		if n.wasInterrupted() {
			text = "to " + w.target + "; resumed"
		}
		diff := []string{text}
		if n.IsControlPlane() && len(w.Settings) == 0 {
			diff = slices.Concat(diff, w.Carried, lists.Map(n.Report.StaleFiles, func(file string) string { return "write " + file }))
		}
		return Change{AreaNode, Upgrade, n.Name, lines(diff)}
	})
}

// UnitChanges lists the nodes whose systemd units are enabled or restarted.
func (w *Work) UnitChanges() []Change {
	return lists.Map(lists.Filter(w.Nodes, Node.NeedsUnits), func(n Node) Change {
		var diff []string
		if len(n.Report.Units) > 0 {
			diff = append(diff, "enable "+term.List(n.Report.Units))
		}
		if len(n.Report.SurplusUnits) > 0 {
			diff = append(diff, "remove "+term.List(n.Report.SurplusUnits))
		}
		if len(n.Report.OutdatedUnits) > 0 {
			diff = append(diff, "restart "+term.List(n.Report.OutdatedUnits)+" on this build")
		}
		if n.Report.Backups != "" {
			diff = append(diff, n.Report.Backups)
		}
		return Change{AreaNode, Update, n.Name, lines(diff)}
	})
}

// RemoveChanges lists the Nodes whose VM has left cluster.yaml.
func (w *Work) RemoveChanges(pruning bool) []Change {
	reason := "its VM is not in cluster.yaml"
	if !pruning {
		reason += "; only `up --prune` removes it"
	}
	return lists.Map(w.Removals, func(object *corev1.Node) Change {
		return Change{AreaNode, Remove, object.Name, reason + "\n"}
	})
}

// KubeletChange is that of a pool's settings.
func KubeletChange(pool, diff string) Change { return Change{AreaKubelet, Update, pool, diff} }
