// Package plancheck holds the checks that judge a plan and need no running cluster.
package plancheck

import (
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Run judges a plan with all of them.
func Run(plan *bootstrap.Plan, now time.Time) bootstrap.Findings {
	return slices.Concat(
		noControlPlane(plan), overridesUnused(plan), uuidDuplicates(plan), duplicateHostnames(plan), datacenterNames(plan),
		addressDuplicates(plan), addressesInUse(plan), addressesDisagree(plan), subnetOverlaps(plan),
		endpointInUse(plan), endpointOffLink(plan), flannelRoutes(plan),
		lists.FlatMap(plan.ControlPlanes(), controlPlaneDHCP),
		zones(plan), controlPlanePlacement(plan), lists.FlatMap(controlPlanes(plan), controlPlaneSize), controlPlaneEven(plan),
		vcenters(plan, now), storage(plan),
	)
}

// members lists every VM of a pool, whether or not it could be planned.
func members(plan *bootstrap.Plan) []bootstrap.Node { return slices.Concat(plan.Nodes, plan.LeftOut) }
