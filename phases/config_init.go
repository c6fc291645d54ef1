package phases

import (
	"context"
	"path"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/proposal"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// ProposeConfig drafts a cluster.yaml from the VMs in folders of the vCenter that VSPHERE_SERVER or GOVC_URL names.
func ProposeConfig() Workflow[*ProposeRun] {
	return Workflow[*ProposeRun]{{Name: "propose", Summary: "Read the folders, and draft cluster.yaml", Required: true, Run: proposeConfig}}
}

// ProposeRun is one run of [ProposeConfig].
type ProposeRun struct {
	Options
	// Folders holds inventory paths, such as /dc1/vm/k8s/prod.
	Folders []string

	// The run fills in the rest.

	Result *ProposeResult
	// Findings says what the draft still needs. Only where there is no draft does an error among them stop the run.
	Findings bootstrap.Findings

	frame
}

// ProposeResult holds the commented cluster.yaml, or nothing if the run is refused.
type ProposeResult struct {
	Text string `json:"text"`
}

func proposeConfig(ctx context.Context, r *ProposeRun) error {
	rc := r.start(r.Options, &r.Findings)
	cluster, err := clusterOfFolders(r.Folders)
	if err != nil {
		return err
	}
	topology, err := rc.Discover(ctx, cluster, vcenter.Query{AnyTags: true})
	if err != nil {
		return credentials.WithTrustHint(err)
	}
	r.Result = &ProposeResult{}
	var findings bootstrap.Findings
	if inventory := &topology.VCenters[0]; len(inventory.MissingFolders) == 0 {
		r.Result.Text, findings = proposal.Draft(cluster.VCenters[0], inventory)
	} else {
		_, findings = bootstrap.NewPlan(cluster, topology)
		findings = slices.DeleteFunc(findings, func(f bootstrap.Finding) bool { return f.Severity != bootstrap.SeverityError })
	}
	_ = rc.Note(findings...)
	if r.Result.Text == "" {
		return &bootstrap.Refusal{Findings: r.Findings}
	}
	return nil
}

// clusterOfFolders returns as much of a cluster as it takes to read the environment's vCenter.
func clusterOfFolders(folders []string) (*bootstrap.Cluster, error) {
	server, err := credentials.VCenterFromEnvironment()
	if err != nil {
		return nil, err
	}
	if server.Server == "" {
		return nil, diag.Problems{{Message: "no vCenter is named", Fix: "set VSPHERE_SERVER or GOVC_URL, for example to vc.example.com"}}
	}
	for _, folder := range folders {
		if folder = path.Clean("/" + folder); !slices.Contains(server.Folders, folder) {
			server.Folders = append(server.Folders, folder)
		}
	}
	cluster := &bootstrap.Cluster{VCenters: []bootstrap.VCenter{server}}
	if server.CAFile != "" {
		authorities, err := input.ReadFile(server.CAFile)
		if err != nil {
			return nil, err
		}
		cluster.Source.Files = map[string][]byte{server.CAFile: authorities}
	}
	return cluster, nil
}
