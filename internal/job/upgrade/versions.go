package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/order"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

const (
	// oldestTarget is below the releases that the tool otherwise supports, since in-tree clusters start there.
	oldestTarget = 24
	firstV1beta4 = release.OldestRendered
	// kubeletLag is how many minor releases a kubelet may be behind the API server.
	kubeletLag = 3
)

var wholeVersion = regexp.MustCompile(`^v?1\.(0|[1-9]\d{0,2})\.(0|[1-9]\d{0,2})$`)

// ParseTarget reads the value of --to.
func ParseTarget(text string) (*version.Version, error) {
	if text = strings.ToLower(strings.TrimSpace(text)); !wholeVersion.MatchString(text) {
		return nil, diag.Problems{{
			Field: "--to", Message: fmt.Sprintf("%q is no Kubernetes release", text), Fix: "give all three numbers, such as v1.34.3",
		}}
	}
	target := version.MustParseGeneric(text)
	if target.Minor() < oldestTarget || target.Minor() > release.Newest {
		return nil, diag.Problems{{
			Field: "--to",
			Message: fmt.Sprintf("this kubeadm-vsphere knows what changes from 1.%d to 1.%d, and not v%s",
				oldestTarget, release.Newest, target),
			Fix: "choose one of those releases, or use a newer kubeadm-vsphere",
		}}
	}
	return target, nil
}

// kubeletVersion returns the release that a Node's kubelet reports, or nil.
func kubeletVersion(node *corev1.Node) *version.Version {
	parsed, _ := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
	return parsed
}

// current finds the cluster's release in the surest place that was seen.
func (p *planner) current() *version.Version {
	if p.config != nil && p.config.Version() != nil {
		return p.config.Version()
	}
	var apiServers, controlPlanes []*version.Version
	for _, pod := range p.staticPods() {
		if pod.Component == controlplane.APIServer {
			apiServers = append(apiServers, pod.Version())
		}
	}
	for i := range p.objects.Nodes {
		if node := &p.objects.Nodes[i]; kube.IsControlPlane(node) {
			controlPlanes = append(controlPlanes, kubeletVersion(node))
		}
	}
	if found := cmp.Or(newest(apiServers), newest(controlPlanes)); found != nil || p.Cluster == nil {
		return found
	}
	// cluster.yaml may already name the target, and then says nothing about the present.
	if declared, _ := version.ParseGeneric(p.Cluster.KubernetesVersion); declared != nil && !declared.EqualTo(p.Target) {
		return declared
	}
	return nil
}

func newest(versions []*version.Version) (found *version.Version) {
	for _, v := range versions {
		if v != nil && (found == nil || v.GreaterThan(found)) {
			found = v
		}
	}
	return found
}

func (p *planner) checkVersions() {
	if p.minor < release.Oldest {
		p.notChecked(p.To,
			fmt.Sprintf("the tables of removed flags are complete, and those of feature gates exist, only from 1.%d on", release.Oldest), "")
	}
	if p.To == "v1.30.0" {
		p.add(checks.EditWillBeLost.Finding(p.To, "kubeadm 1.30.0 loses a cluster's own configuration when it upgrades",
			"upgrade to a later 1.30 release"))
	}
	current := p.current()
	if current != nil {
		p.From = "v" + current.String()
	}
	switch {
	case current == nil:
		p.reportUnread("version", errors.New("nothing tells the cluster's release"), "the step to "+p.To)
	case p.minor > int(current.Minor())+1:
		p.add(checks.VersionSkew.Finding(p.To, fmt.Sprintf("the cluster runs %s, and kubeadm upgrades one minor release at a time", p.From),
			fmt.Sprintf("upgrade to 1.%d first", current.Minor()+1)))
		return
	case p.Target.LessThan(current):
		p.add(checks.VersionSkew.Finding(p.To, fmt.Sprintf("is older than the cluster's %s, and Kubernetes cannot go back", p.From),
			"choose "+p.From+" or a later release"))
		return
	}

	for _, pod := range p.staticPods() {
		if v := pod.Version(); pod.Component == controlplane.APIServer && v != nil && int(v.Minor()) < p.minor-1 {
			p.add(checks.VersionSkew.Finding(cmp.Or(pod.node, string(pod.Component)),
				fmt.Sprintf("still runs the API server of v%s, so the last upgrade is not finished", v),
				fmt.Sprintf("upgrade it to 1.%d first", v.Minor()+1)))
		}
	}
	for i := range p.objects.Nodes {
		switch node, v := p.objects.Nodes[i].Name, kubeletVersion(&p.objects.Nodes[i]); {
		case v == nil:
		case int(v.Minor()) < p.minor-kubeletLag:
			p.add(checks.VersionSkew.Finding(node,
				fmt.Sprintf("runs the kubelet of v%s, which would be more than %d minor releases behind the API server", v, kubeletLag),
				fmt.Sprintf("upgrade this node to 1.%d or later first", p.minor-kubeletLag)))
		case int(v.Minor()) > p.minor:
			p.add(checks.VersionSkew.Finding(node, fmt.Sprintf("runs the kubelet of v%s, which may not be newer than the API server", v),
				"install the kubelet of the cluster's release there"))
		}
	}
}

// Step is one node's upgrade.
type Step struct {
	Name    string         `json:"name"`
	Role    bootstrap.Role `json:"role"`
	Version string         `json:"version"`
	// Command is what to run there, and empty for a node that is at the target.
	Command string `json:"command"`
	// FilesSeen says whether the node's own files were checked.
	FilesSeen bool `json:"filesSeen"`
}

// listNodes lists every node that anything tells of, in the order of their upgrades.
func (p *planner) listNodes() {
	keys, versions := map[string]order.Key{}, map[string]string{}
	for _, node := range p.Files {
		key := order.Key{Role: bootstrap.RoleWorker, Name: node.Name}
		if node.IsControlPlane() {
			key.Role = bootstrap.RoleControlPlane
		}
		keys[node.Name] = key
	}
	delete(keys, "")
	for i := range p.objects.Nodes {
		node := &p.objects.Nodes[i]
		keys[node.Name], versions[node.Name] = order.Of(node), node.Status.NodeInfo.KubeletVersion
	}
	if len(p.objects.Nodes) == 0 && p.Plan != nil {
		for _, node := range p.Plan.Nodes {
			keys[node.Name] = order.OfPlanned(node)
		}
	}

	var unseen []string
	applied := p.From == p.To
	for _, key := range slices.SortedFunc(maps.Values(keys), order.Compare) {
		step := Step{Name: key.Name, Role: key.Role, Version: versions[key.Name], FilesSeen: p.filesOf(key.Name) != nil}
		switch v, _ := version.ParseGeneric(step.Version); {
		case v != nil && v.EqualTo(p.Target):
		case step.Role == bootstrap.RoleControlPlane && !applied:
			step.Command, applied = "upgrade apply", true
		default:
			step.Command = "upgrade node"
		}
		if !step.FilesSeen {
			unseen = append(unseen, step.Name)
		}
		p.Nodes = append(p.Nodes, step)
	}
	if len(unseen) > 0 || len(p.Files) == 0 {
		p.notChecked("node files",
			fmt.Sprintf("the files of %s were not seen, so kubelet flags, cgroups and edits to config.yaml were not checked there",
				cmp.Or(term.List(unseen), "the nodes")),
			"run this command on each node, or give it a copy of each node's files with --root")
	}
}

// Addon is a built-in addon's version now and after the upgrade. From is empty where it was not seen.
type Addon struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
}

func (p *planner) listAddons() {
	if p.minor < release.Oldest {
		return
	}
	target := addons.ReleasesFor(p.minor)
	if p.Cluster != nil {
		upgraded := *p.Cluster
		upgraded.KubernetesVersion = p.To
		target = addons.Versions(&upgraded)
	}
	list := func(name string, running *kube.Addon, to string) {
		addon := Addon{Name: name, To: to}
		if running != nil {
			addon.From = running.Tag()
		}
		if addon.From != addon.To {
			p.Addons = append(p.Addons, addon)
		}
	}
	list("cloud provider", p.objects.Provider(), target.Provider)
	if driver := p.objects.CSIController(); target.CSI != "" && (driver != nil || p.Cluster != nil) {
		list("CSI driver", driver, target.CSI)
	}
	if p.Cluster != nil && p.Cluster.Network.Plugin == bootstrap.PluginFlannel {
		list("Flannel", p.objects.Flannel(), addons.FlannelVersion(p.Cluster))
	}
}
