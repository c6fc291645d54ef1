package phases

import (
	"context"
	"net/netip"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/probe"
)

// Probe tries TCP connections from this machine, and changes nothing.
func Probe() Workflow[*ProbeRun] {
	return Workflow[*ProbeRun]{{Name: "probe", Summary: "Connect to each target", Required: true, Run: probeTargets}}
}

// ProbeRun is one run of [Probe].
type ProbeRun struct {
	Options
	// Targets holds IP addresses with a port.
	Targets []string
	// RetryFor is how long a target that fails is tried again.
	RetryFor time.Duration

	// The run fills in the rest.

	Result   *ProbeResult
	Findings bootstrap.Findings

	frame
}

// ProbeResult has an entry for each target, in their order.
type ProbeResult struct {
	Targets []ProbedTarget `json:"targets"`
}

// ProbedTarget has the Target and what became of TCP to it. Where that failed, it also has the Error and what became of a Ping.
type ProbedTarget = probe.Result

func probeTargets(ctx context.Context, r *ProbeRun) error {
	rc := r.start(r.Options, &r.Findings)
	if r.RetryFor < 0 {
		return diag.Inputf("--retry-for %s is negative", r.RetryFor)
	}
	var targets []netip.AddrPort
	for _, text := range r.Targets {
		target, err := netip.ParseAddrPort(text)
		if err != nil || target.Port() == 0 {
			return diag.Inputf("%q is no IP address with a port; write it like 10.244.1.2:53 or [fd00::2]:53", text)
		}
		targets = append(targets, netip.AddrPortFrom(target.Addr().Unmap(), target.Port()))
	}
	results, err := probe.All(ctx, targets, r.RetryFor)
	if err != nil {
		return err
	}
	r.Result = &ProbeResult{Targets: results}
	var findings bootstrap.Findings
	for _, result := range results {
		if result.TCP != probe.Connected {
			findings = append(findings, checks.ProbeFailed.Finding(result.Target.String(), result.Error,
				"see that something listens there, and that routes and firewalls let TCP pass"))
		}
	}
	return rc.Note(findings...)
}
