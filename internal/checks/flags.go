package checks

import "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"

// RefusedFlag raises the check for a flag with which a program does not start. removed is the check for one that some release has.
func RefusedFlag(removed Check, refusal release.Refusal, program string, places ...string) Finding {
	check := removed
	if refusal.Unknown {
		check = ControlPlaneFlagUnknown
	}
	if refusal.Unsure {
		check = check.As(SeverityWarning)
	}
	return check.Finding(refusal.Subject(), refusal.Message(program, places...), refusal.Fix("remove it there"))
}
