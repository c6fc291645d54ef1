// Package plancheck holds the checks that judge a plan and need no running cluster.
package plancheck

import (
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// Run judges a plan with all of them.
func Run(plan *bootstrap.Plan, now time.Time) bootstrap.Findings {
	return slices.Concat(
		noControlPlane(plan), overridesUnused(plan), uuidDuplicates(plan), duplicateHostnames(plan), datacenterNames(plan),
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
