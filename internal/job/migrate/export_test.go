package migrate

// These are for the tests that run whole workflows, which must be outside the package.
var (
	Must           = must
	ExpectFindings = expectFindings
	MinimalPlan    = minimalPlan
	HandedOverNode = handedOverNode
)

const ControlPlaneID, WorkerID = controlPlaneID, workerID
