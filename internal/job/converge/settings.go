package converge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// ControlPlaneReport says how a control plane's settings differ from cluster.yaml.
type ControlPlaneReport struct {
	// Changes is for the node's own files. The next two are about kubeadm's objects, and the same from every control plane.
	Changes         []controlplane.Change `json:"changes,omitempty"`
	ClusterChanges  []controlplane.Change `json:"clusterChanges,omitempty"`
	ClusterFindings bootstrap.Findings    `json:"clusterFindings,omitempty"`
	// Unrecorded says that the record of what is ours is behind. To write it changes nothing that runs.
	Unrecorded bool `json:"unrecorded,omitempty"`
	// Unread is why nothing was compared.
	Unread string `json:"unread,omitempty"`
}

// NeedsSettings reports whether a control plane is to run `control-plane apply`. An init that is resumed has its own settings.
func (w *Work) NeedsSettings(n Node) bool {
	report := n.Report.ControlPlane
	return w.Init == nil && n.isSettledControlPlane() && report != nil &&
		(len(report.Changes)+len(report.ClusterChanges) > 0 || report.Unrecorded)
}

// TakeSettings lists the changes that the control planes have reported, and says whether any has compared its settings.
func (w *Work) TakeSettings() bool {
	var compared []Node
	for _, node := range lists.Filter(w.Nodes, Node.isSettledControlPlane) {
		switch report := node.Report.ControlPlane; {
		case report == nil:
		case report.Unread != "":
			w.Findings = append(w.Findings, checks.NotChecked.As(bootstrap.SeverityWarning).Finding(node.Name,
				"its settings were not compared with cluster.yaml: "+report.Unread, "run `kubeadm-vsphere up` again once that is mended"))
		default:
			compared = append(compared, node)
		}
	}
	if len(compared) == 0 {
		return false
	}
	w.AddClusterFindings(compared[0].Report.ControlPlane.ClusterFindings)
	if w.Init == nil {
		w.Settings = lists.Map(joinSettings(compared), SettingsChange)
	}
	return true
}

// joinSettings has each subject once. A line that only some control planes have names those.
func joinSettings(nodes []Node) (joined []controlplane.Change) {
	type setting struct{ subject, line string }
	var all []setting
	where := map[setting][]string{}
	note := func(changes []controlplane.Change, place string) {
		for _, change := range changes {
			for _, line := range change.Lines {
				all = lists.Union(all, setting{change.Subject, line})
				where[setting{change.Subject, line}] = append(where[setting{change.Subject, line}], place)
			}
		}
	}
	for _, node := range nodes {
		note(node.Report.ControlPlane.Changes, node.Name)
	}
	const inCluster = "kubeadm-config"
	note(nodes[0].Report.ControlPlane.ClusterChanges, inCluster)

	for _, s := range all {
		line, places := s.line, where[s]
		onNodes := lists.Filter(places, func(place string) bool { return place != inCluster })
		switch {
		case len(onNodes) == 0 && !controlplane.IsAddon(s.subject) && s.subject != inCluster:
			line += " (in " + inCluster + ")"
		case len(onNodes) > 0 && len(onNodes) < len(nodes):
			line += " (on " + strings.Join(onNodes, ", ") + ")"
		}
		at := slices.IndexFunc(joined, func(change controlplane.Change) bool { return change.Subject == s.subject })
		if at < 0 {
			at, joined = len(joined), append(joined, controlplane.Change{Subject: s.subject})
		}
		joined[at].Lines = append(joined[at].Lines, line)
	}
	return joined
}

// SettingsChange is that of a control plane component, or of one of kubeadm's own addons.
func SettingsChange(change controlplane.Change) Change {
	area := AreaControlPlane
	if controlplane.IsAddon(change.Subject) {
		area = AreaAddon
	}
	return Change{area, Update, change.Subject, lines(change.Lines)}
}

// ReleaseDiffers is the finding for a kubeadm-config that names an earlier release than every node runs.
func ReleaseDiffers(have, want string) bootstrap.Finding {
	return checks.Drift.Finding("kubernetesVersion",
		fmt.Sprintf("is %s by cluster.yaml and %s in %s, and `up` does not change that", want, have, controlplane.ConfigName),
		"correct it with `kubectl -n kube-system edit configmap kubeadm-config`")
}
