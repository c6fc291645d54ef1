package certs

import (
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// Findings warns of the certificates that are due. Those of one node that have the same remedy share a finding.
func Findings(certificates []Certificate, now time.Time) bootstrap.Findings {
	type cause struct{ node, notRenewable string }
	var causes []cause
	due := map[cause][]Certificate{}
	authorities := map[Certificate]bool{}
	for _, c := range certificates {
		// Every node has a copy of the CA.
		authority := Certificate{Name: c.Name, Expires: c.Expires}
		if !c.Due(now) || authorities[authority] {
			continue
		}
		authorities[authority] = c.Authority
		key := cause{c.Node, c.NotRenewable}
		if due[key] == nil {
			causes = append(causes, key)
		}
		due[key] = append(due[key], c)
	}
	return lists.Map(causes, func(key cause) bootstrap.Finding { return expiring(due[key], now) })
}

func expiring(due []Certificate, now time.Time) bootstrap.Finding {
	check, first := checks.ClusterCertificateExpiring, First(due)
	if slices.ContainsFunc(due, func(c Certificate) bool { return !c.SelfSigned && c.Expires.Sub(now) < FailWithin }) {
		check = check.As(bootstrap.SeverityError)
	}
	message := "its certificate " + first.Name + " " + first.Expiry(now)
	if others := slices.DeleteFunc(Names(due), func(name string) bool { return name == first.Name }); len(others) > 0 {
		message += "; also due: " + term.List(others)
	}
	switch {
	case first.Authority:
		return check.Finding(first.Node, message+"\n"+first.NotRenewable, replaceAuthority)
	case first.NotRenewable != "":
		return check.Finding(first.Node, message+"\nthis tool cannot renew that: "+first.NotRenewable,
			"get a new certificate from its issuer, and restart what uses it")
	}
	return check.Finding(first.Node, message, "run `kubeadm-vsphere certs renew`, or `kubeadm-vsphere up`")
}

const replaceAuthority = "replace the CA by hand, as Kubernetes' page \"Manual Rotation of CA Certificates\" says"

// Refusal is the finding for a control plane whose inventory has that CannotSign.
func Refusal(node, reason string) bootstrap.Finding {
	return checks.CertificateNotRenewable.Finding(node, "cannot renew certificates: "+reason,
		"with an external CA, have it sign new ones, for which `kubeadm certs generate-csr` makes requests; "+
			"if one has expired, "+replaceAuthority)
}

// Expiry words when it ends, such as "expires on 2030-01-02 15:04 UTC, in 47 hours".
func (c Certificate) Expiry(now time.Time) string {
	date := c.Expires.UTC().Format("2006-01-02 15:04 MST")
	if c.Expired(now) {
		return "expired on " + date
	}
	return "expires on " + date + ", in " + c.Left(now)
}

// Left words the time until it ends.
func (c Certificate) Left(now time.Time) string {
	switch left := c.Expires.Sub(now); {
	case c.Expired(now):
		return "expired"
	case left >= 3*day:
		return term.Count(int(left/day), "day")
	case left >= 2*time.Hour:
		return term.Count(int(left.Hours()), "hour")
	default:
		return term.Count(int(left.Minutes()), "minute")
	}
}
