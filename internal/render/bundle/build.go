package bundle

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/crosscheck"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Build renders a plan. The same plan gives the same bytes.
func Build(plan *bootstrap.Plan) (*Bundle, error) {
	// The topology grows with the cluster, and encoding it needs nothing else.
	var topology []byte
	var encoding errgroup.Group
	encoding.Go(func() (err error) {
		topology, err = plan.Topology.Marshal()
		return err
	})
	b, err := render(plan)
	if err = cmp.Or(err, encoding.Wait()); err != nil {
		return nil, err
	}
	b.Files[topologyFile] = topology
	b.Files[sumsFile] = sumsOf(b.Files).encode()
	return b, nil
}

// Validate checks what does not depend on the topology, such as a release that is too old, before any login.
func Validate(ctx context.Context, cluster *bootstrap.Cluster) error {
	_, err := wait.Result(ctx, templates.Build, cluster)
	return err
}

// DryRun renders all but the topology and the sums, to find what only that shows, such as a patch that matches nothing.
func DryRun(plan *bootstrap.Plan) (*Bundle, error) { return render(plan) }

func render(plan *bootstrap.Plan) (*Bundle, error) {
	set, built, err := buildParts(plan)
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse(addonsFile, built.YAML)
	if err != nil {
		return nil, err
	}
	findings, err := crosscheck.Run(plan, set, objects)
	if err != nil {
		return nil, err
	}
	findings = append(findings, built.Findings...)
	b := &Bundle{Templates: set, Findings: findings, Objects: objects}
	b.Files = map[string][]byte{formatFile: formatText(), addonsFile: built.YAML}
	for name, content := range built.Files {
		b.Files[addonsDir+name] = content
	}
	addControlPlaneFiles(set, built)
	for _, node := range plan.Nodes {
		files, err := set.Pools[node.Pool.Name].Render(templates.Identity{Name: node.Name, ProviderID: node.ProviderID, IPs: node.IPs})
		if err != nil {
			return nil, err
		}
		for name, content := range files {
			b.Files[nodesDir+node.Name+"/"+name] = content
		}
	}

	images, err := listImages(set, release.KubeadmImageTags(plan.Cluster.Minor()), built.Images)
	if err != nil {
		return nil, err
	}
	b.Files[imagesFile] = encodeImages(images)
	if b.Files[readmeFile], err = readme(plan, findings); err != nil {
		return nil, err
	}
	if b.Files[clusterFile], err = plan.Cluster.Marshal(); err != nil {
		return nil, err
	}
	b.Files[templatesFile], err = toyaml.Marshal(set)
	return b, err
}

// buildParts builds the kubeadm files and the addons, and reports the wrong input of both at once.
func buildParts(plan *bootstrap.Plan) (*templates.Set, *addons.Result, error) {
	patches, err := kustomize.Patches(plan.Cluster)
	if err != nil {
		return nil, nil, err
	}
	set, templatesErr := templates.Build(plan.Cluster)
	built, addonsErr := addons.Build(plan)
	if diag.IsInput(templatesErr) && diag.IsInput(addonsErr) {
		return nil, nil, append(diag.AsProblems(templatesErr), diag.AsProblems(addonsErr)...)
	}
	if err := cmp.Or(templatesErr, addonsErr); err != nil {
		return nil, nil, err
	}

	var problems diag.Problems
	for i, patch := range patches {
		if !set.Matched[i] && !built.Matched[i] {
			problems = append(problems, patch.Problem(fmt.Sprintf("matches nothing: no addon and no kubeadm document has %s", patch.Describe()),
				"take kind, name and namespace from addons.yaml; "+
					"for a kubeadm document give the kind, and a pool's name only with Init, Join or UpgradeConfiguration"))
		}
	}
	return set, built, problems.Err()
}

func addControlPlaneFiles(set *templates.Set, built *addons.Result) {
	for _, pool := range set.Pools {
		if pool.Role != bootstrap.RoleControlPlane {
			continue
		}
		pool.Files[coreDNSPatchFile] = string(addons.CoreDNSPatch())
		if built.KubeVIP != nil {
			pool.Files[KubeVIPFile] = string(built.KubeVIP)
		}
	}
}
