package phases

import (
	"context"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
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
	// Out is the bundle's folder. Only the write phase needs one.
	Out string
	// Diff compares the bundle in Out and writes nothing. A difference is a finding of severity error.
	Diff bool

	// The run fills in the rest.

	Plan     *bootstrap.Plan
	Findings bootstrap.Findings
	// Finished says that the bundle was written or compared, or in a dry run would have been.
	Finished    bool
	Differences []Difference
	// Files holds the bundle's content by slash-separated path, once it is built.
	Files map[string][]byte

	frame
}

// RenderResult says what became of a bundle.
type RenderResult struct {
	Bundle      string       `json:"bundle"`
	Written     bool         `json:"written"`
	Nodes       []string     `json:"nodes"`
	Differences []Difference `json:"differences,omitempty"`
}

// Difference is a file in which a bundle is out of date.
type Difference struct {
	Path string `json:"path"`
	// Change is what a render would do to it: add, change or remove.
	Change string `json:"change"`
	// Diff is a unified diff. Only the first differences have one.
	Diff string `json:"diff,omitempty"`
}

// Result is what the run has done so far.
func (r *RenderRun) Result() RenderResult {
	result := RenderResult{Bundle: r.Out, Written: r.Finished && !r.Diff && !r.DryRun, Nodes: []string{}, Differences: r.Differences}
	if r.Plan != nil {
		for _, node := range r.Plan.Nodes {
			result.Nodes = append(result.Nodes, node.Name)
		}
	}
	return result
}

// ReadBundle verifies a bundle on disk, and returns its content by slash-separated path.
func ReadBundle(dir string) (map[string][]byte, error) {
	opened, err := bundle.Open(dir)
	if err != nil {
		return nil, err
	}
	return opened.Files, nil
}

func renderLoad(ctx context.Context, r *RenderRun) error {
	switch {
	case r.Out == "" && !isOmitted(ctx, "write"):
		return diag.Inputf("--out must name the bundle's folder")
	case r.Bundle != "":
		return diag.Inputf("a bundle is rendered from the original cluster.yaml, not from another bundle")
	}
	if err := loadRenderable(ctx, r.start(r.Options, &r.Findings)); err != nil || r.Diff || r.Out == "" {
		return err
	}
	if !isOmitted(ctx, "write") {
		if err := bundle.FinishWrite(r.gate(r.Options), r.Out); err != nil {
			return err
		}
	}
	// A wrong --out should not cost a login and a wait first.
	return bundle.Replaceable(r.Out)
}

// loadRenderable finds what no topology could put right before it costs a login.
func loadRenderable(ctx context.Context, rc *run.Context) error {
	cluster, err := rc.Config()
	if err != nil {
		return err
	}
	return bundle.Validate(ctx, cluster)
}

func renderDiscover(ctx context.Context, r *RenderRun) error {
	_, err := r.rc.Topology(ctx)
	return err
}

func renderCheck(ctx context.Context, r *RenderRun) (err error) {
	r.rc.Memory.Bundle = r.Out
	r.Plan, err = r.rc.CheckedPlan(ctx)
	return err
}

func renderBuild(ctx context.Context, r *RenderRun) error {
	built, err := r.rc.Bundle(ctx)
	if err == nil {
		r.Files = built.Files
	}
	return err
}

func renderWrite(ctx context.Context, r *RenderRun) error {
	built, err := r.rc.Bundle(ctx)
	if err != nil {
		return err
	}
	if !r.Diff {
		err := built.Write(r.gate(r.Options), r.Out)
		r.Finished = err == nil
		return err
	}
	differences, err := built.Diff(r.Out)
	r.Finished = err == nil
	if len(differences) == 0 {
		return err
	}
	for _, difference := range differences {
		r.Differences = append(r.Differences, Difference(difference))
	}
	message := fmt.Sprintf("differs in %s from what would be rendered now", term.Count(len(differences), "file"))
	fix := "run the same command without --diff, and commit the result"
	if err := bundle.Replaceable(r.Out); diag.IsInput(err) {
		for _, obstacle := range diag.AsProblems(err) {
			message += ", and " + obstacle.Message
			fix = obstacle.Fix + "; then " + fix
		}
	}
	return r.rc.Note(checks.BundleOutdated.Finding(r.Out, message, fix))
}
