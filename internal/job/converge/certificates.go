package converge

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
)

// AreaCertificate has the nodes as its subjects.
const AreaCertificate Area = "certificate"

// Renew is its one action.
const Renew = "renew"

// Lapsed reports whether a certificate of the node has expired, or the renewal of such a one is unfinished.
func (n Node) Lapsed() bool { return n.Report.Lapsed(time.Now()) }

// Is reports whether both are the same node.
func (n Node) Is(other Node) bool { return n.Name == other.Name }

// ControlPlaneLapsed reports whether certificates can be why the API server is of no use.
func ControlPlaneLapsed(plan *bootstrap.Plan, answers map[string]Answer) bool {
	return slices.ContainsFunc(controlPlanesAt(plan, answers, Joined), func(member bootstrap.Node) bool {
		return answers[member.Name].Report.Lapsed(time.Now())
	})
}

// DecideRenewals is Decide for certificates alone. It needs no API server. With all, every control plane is renewed.
func DecideRenewals(facts Facts, all bool) *Work {
	w := &Work{ignored: facts.Ignored}
	lapsed := ControlPlaneLapsed(facts.Plan, facts.Answers)
	for _, member := range slices.Concat(facts.Plan.Nodes, facts.Plan.LeftOut) {
		answer, asked := facts.Answers[member.Name]
		if !asked {
			answer.Findings = bootstrap.Findings{checks.HostUnreachable.Finding(cmp.Or(member.Name, member.VM.Name),
				"its VM "+member.VM.Path+" is down or has no known address, so its certificates were not looked at",
				"bring it back, and run this again")}
		}
		switch report := answer.Report; {
		case report != nil && len(report.Certificates) > 0:
			w.Nodes = append(w.Nodes, forRenewal(member, *report))
		case report != nil && report.Stage != Joined:
		case member.IsControlPlane() && !lapsed:
			// Another restart of etcd could cost it its quorum. With expired certificates there is none to lose.
			w.leaveOut(member, answer.Findings)
		default:
			w.Skipped = append(w.Skipped, answer.Findings...)
		}
	}
	for _, node := range w.Nodes {
		if reason := node.Report.CannotSign; reason != "" && (all || node.Lapsed()) {
			w.Findings = append(w.Findings, certs.Refusal(node.Name, reason))
		}
	}
	w.ChooseRenewals(all)
	return w
}

// forRenewal leaves out all other work. A control plane needs this program installed, for the unit that guards the change.
func forRenewal(member bootstrap.Node, report Report) Node {
	node := Node{Node: member, Report: Report{Node: report.Node, Stage: report.Stage, Inventory: report.Inventory}}
	if member.IsControlPlane() && slices.Contains(report.HostSteps, InstallProgram) {
		node.Report.HostSteps = []string{InstallProgram}
	}
	return node
}

// Renewal is a node, and the certificates that it gets anew.
type Renewal struct {
	Node
	Certificates []certs.Certificate
}

// NeedsSigner reports whether a control plane has to sign for this node.
func (r Renewal) NeedsSigner() bool {
	return r.IsWorker() && slices.Contains(certs.Names(r.Certificates), certs.KubeletClient)
}

// Signer returns a control plane that has the CA's key.
func (w *Work) Signer() (Node, bool) {
	for _, node := range w.Nodes {
		if node.IsControlPlane() && len(node.Report.Certificates) > 0 && node.Report.CannotSign == "" {
			return node, true
		}
	}
	return Node{}, false
}

// ChooseRenewals sets Renewals, and has a finding for each certificate that is due and stays.
func (w *Work) ChooseRenewals(all bool) {
	now := time.Now()
	_, canSign := w.Signer()
	// An unfinished upgrade holds the cluster's lock, and kubeadm renews as it upgrades.
	upgrading := slices.ContainsFunc(w.Nodes, func(n Node) bool { return n.IsControlPlane() && n.Report.Upgrading })
	var staying []certs.Certificate
	w.Renewals = nil
	for _, node := range w.Nodes {
		inventory := node.Report.Inventory
		inventory.Certificates = slices.Clone(inventory.Certificates)
		for i := range inventory.Certificates {
			c := &inventory.Certificates[i]
			if c.Name == certs.KubeletClient && !canSign {
				c.NotRenewable = cmp.Or(c.NotRenewable, "no control plane has the key of a valid CA")
			}
			if c.NotRenewable != "" {
				staying = append(staying, *c)
			}
		}
		chosen := inventory.ToRenew(now, all)
		if len(chosen) > 0 && (node.IsWorker() || node.Lapsed() || !upgrading) {
			w.Renewals = append(w.Renewals, Renewal{node, chosen})
		}
	}
	slices.SortStableFunc(w.Renewals, func(a, b Renewal) int { return cmp.Compare(a.rank(), b.rank()) })
	w.Skipped = append(w.Skipped, certs.Findings(staying, now)...)
}

// rank puts first the control planes that are locked out, since the others' trials need a cluster that works.
func (r Renewal) rank() int {
	switch {
	case r.IsWorker():
		return 2
	case r.Lapsed():
		return 0
	}
	return 1
}

// CertificateChanges lists the renewals.
func (w *Work) CertificateChanges() []Change {
	now := time.Now()
	return lists.Map(w.Renewals, func(r Renewal) Change {
		first := certs.First(r.Certificates)
		diff := []string{strings.Join(certs.Names(r.Certificates), ", "), first.Name + " " + first.Expiry(now)}
		if r.Report.Renewing {
			diff[1] = "resumed"
		}
		return Change{AreaCertificate, Renew, r.Name, lines(diff)}
	})
}
