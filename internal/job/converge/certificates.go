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
	var stopped, upgrading bool
	for _, member := range controlPlanesAt(facts.Plan, facts.Answers, Joined) {
		report := facts.Answers[member.Name].Report
		stopped, upgrading = stopped || report.StopsServing(time.Now()), upgrading || report.Upgrading
	}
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
			w.Skipped = append(w.Skipped, certs.Unread(answer.Findings)...)
		case report != nil && report.Stage != Joined:
		case member.IsControlPlane() && !stopped:
			// Another restart of etcd could cost it its quorum. Where expired certificates have stopped the cluster, that is no loss.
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
	postponed := w.chooseRenewals(all, upgrading)
	if !all {
		return w // `up` goes on to finish the upgrade
	}
	for _, name := range postponed {
		w.Skipped = append(w.Skipped, checks.UpgradeUnderWay.Finding(name,
			"keeps its certificates, since the upgrade of a control plane is unfinished",
			"run `kubeadm-vsphere up`, which finishes that, and then this again"))
	}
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
	w.chooseRenewals(all, slices.ContainsFunc(w.Nodes, func(n Node) bool { return n.IsControlPlane() && n.Report.Upgrading }))
}

// chooseRenewals names the control planes that wait for an unfinished upgrade, which holds the cluster's lock.
func (w *Work) chooseRenewals(all, upgrading bool) (postponed []string) {
	now := time.Now()
	_, canSign := w.Signer()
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
		switch chosen := inventory.ToRenew(now, all); {
		case len(chosen) == 0:
		case upgrading && node.IsControlPlane() && !node.Lapsed():
			postponed = append(postponed, node.Name)
		default:
			w.Renewals = append(w.Renewals, Renewal{node, chosen})
		}
	}
	slices.SortStableFunc(w.Renewals, func(a, b Renewal) int { return cmp.Compare(a.rank(), b.rank()) })
	w.Skipped = append(w.Skipped, certs.Findings(staying, now)...)
	return postponed
}

// rank puts first the control planes that are locked out, since the others' trials need a cluster that works.
func (r Renewal) rank() int {
	switch {
	case r.IsWorker():
		return 3
	case r.Report.StopsServing(time.Now()):
		return 0
	case r.Lapsed():
		return 1
	}
	return 2
}

// CertificateChanges lists the renewals.
func (w *Work) CertificateChanges() []Change {
	now := time.Now()
	return lists.Map(w.Renewals, func(r Renewal) Change {
		first := certs.First(r.Certificates)
		diff := []string{strings.Join(certs.Names(r.Certificates), ", "), first.Name + " " + first.Expiry(now)}
		if r.Report.Renewing || first.Unproved {
			diff[1] = "resumed"
		}
		return Change{AreaCertificate, Renew, r.Name, lines(diff)}
	})
}
