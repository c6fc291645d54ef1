package phases

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

// Discover reads vCenter and decides which VM becomes which node.
func Discover() Workflow[*DiscoverRun] {
	return Workflow[*DiscoverRun]{
		{Name: "discover", Summary: "Find the VMs, and decide who each node is", Required: true, Run: discoverPlan},
		{Name: "save", Summary: "Write the topology", Run: discoverSave, When: func(r *DiscoverRun) bool { return r.Save != "" }},
		{Name: "check", Summary: "Check the plan", Run: func(_ context.Context, r *DiscoverRun) error { return r.Findings.Err() }},
	}.guarded()
}

// DiscoverRun is one run of [Discover]. It has its results also if it is refused.
type DiscoverRun struct {
	Options
	// Save is a file for the topology. It replaces only an earlier topology or an empty file.
	Save string

	// The run fills in the rest.

	// Plan holds the nodes, the VMs that were left out, and the Topology.
	Plan     *bootstrap.Plan
	Result   *DiscoverResult
	Findings bootstrap.Findings

	frame
}

// DiscoverResult lists the planned nodes.
type DiscoverResult struct {
	Nodes []DiscoveredNode `json:"nodes"`
}

// DiscoveredNode is a planned node. VM is its inventory path.
type DiscoveredNode struct {
	Name       string         `json:"name"`
	VM         string         `json:"vm"`
	Role       bootstrap.Role `json:"role"`
	Pool       string         `json:"pool"`
	ProviderID string         `json:"providerID"`
	IPs        []netip.Addr   `json:"ips"`
	bootstrap.Zone
}

func discoverPlan(ctx context.Context, r *DiscoverRun) error {
	rc := r.start(r.Options, &r.Findings)
	if !mayReplace(r.Save, bootstrap.TopologyKind) {
		return diag.Problems{{File: r.Save, Message: "is not a saved topology, so --save does not replace it", Fix: "name another file"}}
	}
	plan, findings, err := rc.CheckPlan(ctx)
	if err != nil {
		return err
	}
	_ = rc.Note(findings...) // the topology is saved whatever they are
	r.Plan, r.Result = plan, &DiscoverResult{Nodes: make([]DiscoveredNode, len(plan.Nodes))}
	for i, n := range plan.Nodes {
		r.Result.Nodes[i] = DiscoveredNode{n.Name, n.VM.Path, n.Pool.Role, n.Pool.Name, n.ProviderID, n.IPs, n.Zone}
	}
	return nil
}

// mayReplace reports whether a file is missing, empty, or an earlier one of that kind.
func mayReplace(path, kind string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return errors.Is(err, fs.ErrNotExist)
	}
	text, err := input.ReadDump(path)
	return err == nil && (len(text) == 0 || strings.Contains("\n"+string(text), "\nkind: "+kind+"\n"))
}

func discoverSave(_ context.Context, r *DiscoverRun) error {
	text, err := r.Plan.Topology.Marshal()
	if err != nil {
		return err
	}
	return r.rc.Gate.WriteFile(r.Save, text, 0o644)
}
