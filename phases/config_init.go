package phases

import (
	"context"
	"path"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/proposal"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// ProposeConfig drafts a cluster.yaml from the VMs in folders, or from a template, of the vCenter that VSPHERE_SERVER or GOVC_URL names.
func ProposeConfig() Workflow[*ProposeRun] {
	return Workflow[*ProposeRun]{{Name: "propose", Summary: "Read the folders, and draft cluster.yaml", Required: true, Run: proposeConfig}}
}

// ProposeRun is one run of [ProposeConfig].
type ProposeRun struct {
	Options
	// Folders holds inventory paths, such as /dc1/vm/k8s/prod.
	Folders []string
	// Machines, if it names a template, asks for a cluster whose VMs are yet to be made. The folders must then hold none.
	Machines ProposeMachines

	// The run fills in the rest.

	Result *ProposeResult
	// Findings says what the draft still needs. Only where there is no draft does an error among them stop the run.
	Findings bootstrap.Findings

	frame
}

// ProposeMachines is what vCenter cannot tell of a cluster whose VMs are yet to be made.
type ProposeMachines struct {
	// Template is an inventory path, or library:LIBRARY/ITEM.
	Template string
	// What is empty of these is marked as needed in the draft. With Addresses, the endpoint is by default the last that is free.
	KubernetesVersion, Endpoint string
	// ControlPlanes and Workers are the numbers of VMs.
	ControlPlanes, Workers int
	// What is empty of these is taken from vCenter, where that needs no guess.
	ComputeCluster, Datastore, Network string
	// Addresses is such as 192.0.2.21-192.0.2.40/24. Without it the VMs use DHCP.
	Addresses, Gateway string
	DNS                []string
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
	var text string
	var findings bootstrap.Findings
	if r.Machines.Template == "" {
		text, findings, err = draftFromVMs(ctx, rc, cluster)
	} else {
		text, findings, err = draftFromTemplate(ctx, rc, cluster, proposal.Request(r.Machines))
	}
	if err != nil {
		return credentials.WithTrustHint(err)
	}
	r.Result = &ProposeResult{Text: text}
	_ = rc.Note(findings...)
	if text == "" {
		return &bootstrap.Refusal{Findings: r.Findings}
	}
	return nil
}

func draftFromVMs(ctx context.Context, rc *run.Context, cluster *bootstrap.Cluster) (string, bootstrap.Findings, error) {
	topology, err := rc.Discover(ctx, cluster, vcenter.Query{AnyTags: true})
	if err != nil {
		return "", nil, err
	}
	inventory := &topology.VCenters[0]
	if len(inventory.MissingFolders) > 0 {
		return "", errorsOfPlan(cluster, topology), nil
	}
	text, findings := proposal.Draft(cluster.VCenters[0], inventory)
	return text, findings, nil
}

func draftFromTemplate(
	ctx context.Context, rc *run.Context, cluster *bootstrap.Cluster, request proposal.Request,
) (string, bootstrap.Findings, error) {
	machines, err := proposal.NewMachines(cluster.VCenters[0], request)
	if err != nil {
		return "", nil, err
	}
	sessions, err := rc.LogIn(ctx, cluster)
	if err != nil {
		return "", nil, err
	}
	defer sessions.Close()
	defer rc.Progress.Working("Reading vCenter")()
	topology, err := sessions.Discover(ctx, cluster, vcenter.Query{})
	if err != nil {
		return "", nil, err
	}
	inventory := &topology.VCenters[0]
	if len(inventory.MissingFolders) > 0 {
		return "", errorsOfPlan(cluster, topology), nil
	}
	choices, err := sessions[0].Choices(ctx, cluster.MachineFolder(), request.Template)
	if err != nil {
		return "", nil, err
	}
	return machines.Draft(inventory, choices)
}

// errorsOfPlan says which folders are missing, in the words of `check`.
func errorsOfPlan(cluster *bootstrap.Cluster, topology *bootstrap.Topology) bootstrap.Findings {
	_, findings := bootstrap.NewPlan(cluster, topology)
	return slices.DeleteFunc(findings, func(f bootstrap.Finding) bool { return f.Severity != bootstrap.SeverityError })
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
