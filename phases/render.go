package phases

import (
	"context"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/survey"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

// Render goes from cluster.yaml and vCenter to a bundle.
func Render() Workflow[*RenderRun] {
	return Workflow[*RenderRun]{
		{Name: "load", Summary: "Read cluster.yaml", Required: true, Run: renderLoad},
		{Name: "discover", Summary: "Find the VMs", Required: true, Run: renderDiscover},
		{Name: "check", Summary: "Decide who each node is, and check it", Required: true, Run: renderCheck},
		{Name: "build", Summary: "Build the files of the nodes and the addons", Required: true, Run: renderBuild},
		{Name: "write", Summary: "Write the bundle, or compare it", Run: renderWrite},
	}
}

// RenderRun is one run of [Render].
type RenderRun struct {
	Options
	// Out is the bundle's folder.
	Out string
	// Diff compares the bundle in Out and writes nothing. A difference is a finding of severity error.
	Diff bool

	// The run fills in the rest.

	Plan     *bootstrap.Plan
	Findings bootstrap.Findings
	// Finished says that the bundle was written or compared, or in a dry run would have been.
	Finished    bool
	Differences []Difference

	survey   *survey.Source
	cluster  *bootstrap.Cluster
	topology *bootstrap.Topology
	bundle   *bundle.Bundle
}

// Difference is a file in which a bundle is out of date.
type Difference struct {
	Path string `json:"path"`
	// Change is what a render would do to it: add, change or remove.
	Change string `json:"change"`
	// Diff is a unified diff. Only the first differences have one.
	Diff string `json:"diff,omitempty"`
}

func renderLoad(_ context.Context, r *RenderRun) (err error) {
	switch {
	case r.Out == "":
		return input.Errorf("--out must name the bundle's folder")
	case r.Bundle != "":
		return input.Errorf("a bundle is rendered from the original cluster.yaml, not from another bundle")
	}
	r.survey = r.source()
	if r.cluster, err = r.survey.Cluster(); err != nil {
		return err
	}
	if err := bundle.Validate(r.cluster); err != nil || r.Diff {
		return err
	}
	// A wrong --out should not cost a login and a wait first.
	return bundle.Replaceable(r.Out)
}

func renderDiscover(ctx context.Context, r *RenderRun) (err error) {
	r.topology, err = r.survey.Discover(ctx, r.cluster)
	return err
}

func renderCheck(_ context.Context, r *RenderRun) error {
	r.Plan, r.Findings = r.survey.Check(r.cluster, r.topology)
	return r.Findings.Err()
}

func renderBuild(_ context.Context, r *RenderRun) (err error) {
	if r.bundle, err = bundle.Build(r.Plan); err != nil {
		return err
	}
	return r.note(r.bundle.Findings...)
}

func renderWrite(_ context.Context, r *RenderRun) error {
	if !r.Diff {
		err := r.bundle.Write(r.gate(), r.Out)
		r.Finished = err == nil
		return err
	}
	differences, err := r.bundle.Diff(r.Out)
	if r.Finished = err == nil; len(differences) == 0 {
		return err
	}
	for _, difference := range differences {
		r.Differences = append(r.Differences, Difference(difference))
	}
	return r.note(checks.BundleOutdated.Finding(r.Out,
		fmt.Sprintf("differs in %s from what would be rendered now", term.Count(len(differences), "file")),
		"run the same command without --diff, and commit the result"))
}

func (r *RenderRun) note(findings ...bootstrap.Finding) error {
	r.Findings = append(r.Findings, findings...).Ignore(r.ignored())
	return r.Findings.Err()
}
