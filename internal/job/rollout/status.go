package rollout

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Status is how far each node is.
type Status struct {
	Nodes    []NodeStatus
	Findings bootstrap.Findings
}

// NodeStatus is what one Node's annotations say.
type NodeStatus struct {
	Name     string `json:"name"`
	Pool     string `json:"pool"`
	State    State  `json:"state"`
	Assigned string `json:"assigned"`
	Active   string `json:"active"`
	LastGood string `json:"lastGood"`
	// ReadBack says that the kubelet itself reported the active revision's values.
	ReadBack bool   `json:"readBack"`
	Error    string `json:"error,omitempty"`
}

// StatusOf reads the Nodes' annotations.
func StatusOf(snapshot *kube.Snapshot) Status {
	status := Status{Nodes: []NodeStatus{}}
	if err := snapshot.Unread(kube.Nodes); err != nil {
		status.Findings = bootstrap.Findings{checks.NotChecked.Finding("Nodes", err.Error(), "")}
	}
	for i := range snapshot.Nodes {
		status.Nodes = append(status.Nodes, nodeStatus(&snapshot.Nodes[i]))
	}
	slices.SortFunc(status.Nodes, func(a, b NodeStatus) int { return strings.Compare(a.Name, b.Name) })

	var unread []string
	for _, node := range status.Nodes {
		if node.State == Failed {
			status.Findings = append(status.Findings, node.failure())
		} else if node.State == Applied && !node.ReadBack {
			unread = append(unread, node.Name)
		}
	}
	status.Findings = append(status.Findings, hiddenFindings(snapshot.Nodes, bootstrap.SeverityError)...)
	if len(unread) > 0 {
		status.Findings = append(status.Findings, checks.KubeletNotReadBack.Finding(term.List(unread),
			"the kubelet stayed healthy with its revision, but the values were not read back from /configz", kubelet.ConfigzFix))
	}
	return status
}

func nodeStatus(node *corev1.Node) NodeStatus {
	assigned, assignmentErr := assignmentOf(node)
	reported, reportErr := reportOf(node)
	status := NodeStatus{
		Name: node.Name, Pool: node.Labels[templates.PoolLabel], State: reported.State,
		Assigned: cmp.Or(assigned.Revision, reported.Answers.Revision),
		Active:   reported.Active, LastGood: reported.LastGood, ReadBack: reported.ReadBack,
	}
	switch err := cmp.Or(assignmentErr, reportErr); {
	case err != nil:
		status.State, status.Error = Failed, err.Error()
		if fix := diag.Fix(err); fix != "" {
			status.Error += ": " + fix
		}
	case reported.Version == 0:
		status.State = NoAgent
	case assigned.Revision != "" && assigned.request != reported.Answers:
		status.State = Pending
	case reported.State == Failed:
		status.Error = reported.Message
	case reported.State == Applied && len(reported.Hidden) > 0:
		status.State, status.ReadBack, status.Error = Hidden, false, describeHidden(reported.Hidden)
	}
	return status
}

func (s NodeStatus) failure() bootstrap.Finding {
	return checks.KubeletRevisionFailed.Finding(s.Name, "could not apply "+cmp.Or(s.Assigned, "its revision")+": "+s.Error,
		"correct cluster.yaml and run `kubeadm-vsphere kubelet rollout`; if the cause was on the node, mend that and pass --retry")
}
