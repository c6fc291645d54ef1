// Package checks holds the catalogue of every check, and the checks that judge a plan.
package checks

import (
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// Check describes one kind of finding.
type Check struct {
	ID       string             `json:"id"`
	Severity bootstrap.Severity `json:"severity"`
	// Summary says when it is raised.
	Summary string `json:"summary"`
	// Firm marks a check that guards data, which --ignore-checks may not name.
	Firm bool `json:"firm,omitempty"`
}

// Finding raises the check. message says what was seen and what follows; fix says what to do.
func (c Check) Finding(subject, message, fix string) bootstrap.Finding {
	return bootstrap.Finding{Check: c.ID, Severity: c.Severity, Subject: subject, Message: message, Fix: fix}
}

// As returns the check with another severity, for the cases that its summary names.
func (c Check) As(severity bootstrap.Severity) Check {
	c.Severity = severity
	return c
}

// Group is a heading of the catalogue.
type Group struct {
	Name   string  `json:"name"`
	Checks []Check `json:"checks"`
}

// Lookup finds a check by its id.
func Lookup(id string) (Check, bool) {
	for _, group := range Catalogue() {
		if i := slices.IndexFunc(group.Checks, func(c Check) bool { return c.ID == id }); i >= 0 {
			return group.Checks[i], true
		}
	}
	return Check{}, false
}

// IDs lists every check's id.
func IDs() []string {
	var ids []string
	for _, group := range Catalogue() {
		for _, check := range group.Checks {
			ids = append(ids, check.ID)
		}
	}
	return ids
}

// Run judges a plan with every check that needs no running cluster.
func Run(plan *bootstrap.Plan, now time.Time) bootstrap.Findings {
	return slices.Concat(
		noControlPlane(plan), overridesUnused(plan), uuidDuplicates(plan), hostnameTwins(plan), datacenterNames(plan),
		addressDuplicates(plan), eachNode(plan, addressDisagrees), subnetOverlaps(plan), endpointInUse(plan), endpointOffLink(plan),
		eachNode(plan, controlPlaneDHCP),
		zones(plan), controlPlanePlacement(plan), controlPlaneSizes(plan), controlPlaneEven(plan), vcenters(plan, now),
		storage(plan),
	)
}

func eachNode(plan *bootstrap.Plan, check func(*bootstrap.Plan, bootstrap.Node) bootstrap.Findings) bootstrap.Findings {
	var findings bootstrap.Findings
	for _, node := range plan.Nodes {
		findings = append(findings, check(plan, node)...)
	}
	return findings
}

// members lists every VM of a pool, whether or not it could be planned.
func members(plan *bootstrap.Plan) []bootstrap.Node { return slices.Concat(plan.Nodes, plan.LeftOut) }
