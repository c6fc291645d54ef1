package status

import (
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// Unready has an error for the VMs that have not joined, and one for the Nodes that are not Ready.
// To doctor neither is one, but a cluster that has them is not healthy.
func (s *Summary) Unready() (findings bootstrap.Findings) {
	var unjoined, unready []string
	for _, node := range s.Nodes {
		switch {
		case node.Joined == nil || node.IsReady():
		case *node.Joined:
			unready = append(unready, node.Name)
		default:
			unjoined = append(unjoined, node.Name)
		}
	}
	check := checks.NodeNotReady.As(bootstrap.SeverityError)
	if len(unready) > 0 {
		findings = append(findings, check.Finding(s.Cluster, "has Nodes that are not Ready: "+term.List(unready),
			"do what `kubeadm-vsphere doctor` says of each"))
	}
	if len(unjoined) > 0 {
		findings = append(findings, check.Finding(s.Cluster, "has VMs in its pools that have not joined: "+term.List(unjoined),
			"run `kubeadm-vsphere up`, or take them out of the pools"))
	}
	return findings
}

// WithoutCluster adapts an examination's findings to a cluster that does not exist yet.
// Its API server is no gap in what was checked, and a lack of control planes is the cause.
func WithoutCluster(findings bootstrap.Findings) (kept bootstrap.Findings) {
	for _, finding := range findings {
		if finding.Check == checks.NoControlPlane.ID {
			finding.Severity = bootstrap.SeverityError
		}
		if finding.Check != checks.NotChecked.ID || finding.Subject != "API server" {
			kept = append(kept, finding)
		}
	}
	return kept
}
