package phases

import (
	"context"
	"errors"
	"io"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/importer"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
)

// ImportConfig makes a cluster.yaml from an existing cluster or its files.
func ImportConfig() Workflow[*ImportRun] {
	return Workflow[*ImportRun]{
		{Name: "sources", Summary: "Read the cluster and the files", Required: true, Run: importSources},
		{Name: "vms", Summary: "Find the Nodes' VMs", Run: importVMs, When: (*ImportRun).readsCluster},
		{Name: "config", Summary: "Make cluster.yaml", Run: importFinish},
	}.guarded()
}

// ImportRun is one run of [ImportConfig]. Where its sources disagree, the cluster comes first, then the files in their order.
type ImportRun struct {
	Options
	// FromCluster reads the API server, and Objects the output of kubectl get in its place.
	FromCluster bool
	Objects     string
	// Files holds paths, of which - stands for Stdin.
	Files []string
	Stdin io.Reader

	// The run fills in the rest.

	Result *ImportResult
	// Findings says what was not carried over, and what is still needed. None stops the run.
	Findings bootstrap.Findings

	frame
	sources *importer.Import
}

// ImportResult is the imported cluster.
type ImportResult struct {
	Cluster *bootstrap.Cluster `json:"cluster"`
	// Text is its cluster.yaml, with comments.
	Text string `json:"text"`
}

func (r *ImportRun) readsCluster() bool { return r.FromCluster || r.Objects != "" }

func importSources(ctx context.Context, r *ImportRun) error {
	rc := r.start(r.Options, &r.Findings)
	r.sources = importer.New()
	if r.readsCluster() {
		objects, err := rc.Snapshot(ctx, r.Objects, importer.Kinds...)
		if err != nil {
			return err
		}
		if err := r.sources.AddCluster(ctx, objects); err != nil {
			return err
		}
	}
	// A wrong file does not end the loop, so that one run names them all.
	var problems diag.Problems
	for _, file := range r.Files {
		name, text, err := input.ReadFileOrStdin(file, r.Stdin)
		if err == nil {
			err = r.sources.AddFile(name, text)
		}
		wrong, isWrong := errors.AsType[diag.Problems](err)
		if err != nil && !isWrong {
			return err
		}
		problems = append(problems, wrong...)
	}
	return problems.Err()
}

func importVMs(ctx context.Context, r *ImportRun) error {
	named, err := credentials.VCenterFromEnvironment()
	if err != nil {
		return err
	}
	r.sources.AddVCenter(named)
	return r.sources.FindVMs(ctx, importer.LiveFinder(r.rc.Accounts, r.rc.Progress))
}

func importFinish(_ context.Context, r *ImportRun) error {
	imported, err := r.sources.Finish()
	if err != nil {
		return err
	}
	text, err := imported.YAML()
	if err != nil {
		return err
	}
	r.Result = &ImportResult{Cluster: imported.Cluster, Text: string(text)}
	_ = r.rc.Note(imported.Findings...)
	return nil
}
