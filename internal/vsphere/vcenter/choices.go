package vcenter

import (
	"context"
	"net/netip"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// Choices is what a draft of machines can choose from: the datacenter of the folder in which the VMs are to be made.
type Choices struct {
	// TemplateProblem is as in [Site.TemplateProblems]. With one, Template is zero.
	Template        Template
	TemplateProblem string
	// TemplateCluster is the path of the compute cluster that the template is registered in, if that is known.
	TemplateCluster string
	// TemplateNetworks holds the managed object ids of its NICs' networks.
	TemplateNetworks []string

	// Clusters holds the compute clusters, and the hosts outside of one, that could take a VM now.
	Clusters []ClusterChoice
	// Templates holds the paths of the vCenter's VM templates, and Names the names of all its VMs.
	Templates, Names []string
	// Held is as in [Site].
	Held map[netip.Addr]string
}

// ClusterChoice is a compute cluster with what its hosts have. Only hosts that are up count.
type ClusterChoice struct {
	Path       string
	Datastores []DatastoreChoice
	Networks   []Network
}

// DatastoreChoice is a datastore that a host can write to.
type DatastoreChoice struct {
	Name, Path string
	// Shared says that every host can.
	Shared bool
	// FreeMB is nil where vCenter reports no free space.
	FreeMB *int64
}

// Choices reads where VMs of a template could be made in a folder. The template is written as in cluster.yaml.
func (s *Session) Choices(ctx context.Context, folder, template string) (*Choices, error) {
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	choices, err := s.readChoices(ctx, folder, template)
	return choices, wrapError(ctx, s.server, err)
}

func (s *Session) readChoices(ctx context.Context, folder, template string) (*Choices, error) {
	r, err := s.newSiteReader(ctx, folder)
	if err != nil {
		return nil, err
	}
	var clusters, equipment []*entity
	if r.folder != nil {
		clusters = r.tree.beside(r.folder, "ClusterComputeResource", "ComputeResource")
		equipment = slices.Concat(r.tree.beside(r.folder, "HostSystem"), r.datastoresBeside(r.folder), r.networksBeside(r.folder))
	}
	if err := r.readDetails(ctx, append(refsOf(equipment), r.objectsNamed([]string{template}, nil, nil)...)); err != nil {
		return nil, err
	}
	found, err := r.template(ctx, template)
	if err != nil {
		return nil, err
	}

	choices := &Choices{Template: found.Template, TemplateProblem: found.problem, TemplateNetworks: found.networks, Held: r.held()}
	if host := r.tree.entities[found.host]; host != nil {
		choices.TemplateCluster = r.tree.pathOf(host.parent)
	}
	choices.Templates = r.templatePaths()
	choices.Names = lists.Map(r.vms, func(m *machine) string { return m.Name })
	for _, cluster := range clusters {
		if hosts := lists.Filter(r.tree.below(cluster, "HostSystem"), r.isUp); len(hosts) > 0 {
			choices.Clusters = append(choices.Clusters, r.clusterChoice(cluster, hosts))
		}
	}
	return choices, nil
}

func (r *siteReader) clusterChoice(cluster *entity, hosts []*entity) ClusterChoice {
	choice := ClusterChoice{Path: cluster.path}
	for _, datastore := range r.datastoresBeside(cluster) {
		writers := lists.Filter(hosts, func(host *entity) bool { return r.canWrite(host, datastore) })
		if len(writers) > 0 {
			choice.Datastores = append(choice.Datastores, DatastoreChoice{
				Name: unescape(datastore.name), Path: datastore.path, Shared: len(writers) == len(hosts), FreeMB: r.freeMB(datastore),
			})
		}
	}
	for _, network := range r.networksBeside(cluster) {
		if slices.ContainsFunc(hosts, func(host *entity) bool { return r.canConnect(host, network) }) {
			choice.Networks = append(choice.Networks, network.asNetwork())
		}
	}
	return choice
}
