// Package joinconfig is the ConfigMap kubeadm-vsphere/join, from which a VM that has only a bootstrap
// token learns who it is and what its files hold. Any such token may read it, so it holds no secret.
package joinconfig

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Config is the part of a plan that a joining node needs.
type Config struct {
	Cluster              string                 `json:"cluster"`
	KubernetesVersion    string                 `json:"kubernetesVersion"`
	ControlPlane         bootstrap.ControlPlane `json:"controlPlane"`
	Network              bootstrap.Network      `json:"network"`
	OpenJoin             bool                   `json:"openJoin"`
	DynamicKubeletConfig bool                   `json:"dynamicKubeletConfig"`
	RecoverWatch         bool                   `json:"recoverWatch"`
	IgnoreChecks         []string               `json:"ignoreChecks,omitempty"`
	// CSI says that the cluster runs the CSI driver.
	CSI bool `json:"csi,omitempty"`
	// Resolves lists the vCenters that the cloud provider looks up in the host's DNS.
	Resolves []string         `json:"resolves,omitempty"`
	Pools    []templates.Pool `json:"pools"`
	Members  []Member         `json:"members"`
}

// Member is one planned node.
type Member struct {
	UUID string       `json:"uuid"`
	Name string       `json:"name"`
	Pool string       `json:"pool"`
	IPs  []netip.Addr `json:"ips"`
}

// New makes the join configuration of a plan, with the pools of the plan's bundle.
func New(plan *bootstrap.Plan, pools map[string]templates.Pool) *Config {
	cluster := plan.Cluster
	c := &Config{
		Cluster: cluster.Name, KubernetesVersion: cluster.KubernetesVersion, ControlPlane: cluster.ControlPlane,
		Network: cluster.Network, OpenJoin: cluster.OpenJoin, IgnoreChecks: cluster.IgnoreChecks,
		DynamicKubeletConfig: cluster.DynamicKubeletConfig, RecoverWatch: cluster.RecoverWatch, CSI: cluster.CSI != nil,
	}
	c.ControlPlane.Files = nil // these are paths on the workstation, and the pools hold the files
	// A guest cannot see its port group, and the cloud provider accepts no subnet but those in use.
	c.Network.NodeNetwork = ""
	if len(c.Network.NodeSubnets) == 0 {
		c.Network.NodeSubnets = subnetsInUse(plan.Nodes)
	}
	for _, vcenter := range cluster.VCenters {
		if !vcenter.Address.IsValid() && cluster.HTTPProxy == nil {
			c.Resolves = append(c.Resolves, vcenter.Server)
		}
	}
	for _, pool := range cluster.Pools {
		c.Pools = append(c.Pools, pools[pool.Name])
	}
	for _, node := range plan.Nodes {
		c.Members = append(c.Members, Member{UUID: strings.ToLower(node.VM.UUID), Name: node.Name, Pool: node.Pool.Name, IPs: node.IPs})
	}
	return c
}

func subnetsInUse(nodes []bootstrap.Node) []netip.Prefix {
	subnets := lists.FlatMap(nodes, bootstrap.Node.Subnets)
	slices.SortFunc(subnets, netip.Prefix.Compare)
	return slices.Compact(subnets)
}

// Plan returns the plan as far as the join configuration tells it. It has no topology, and its nodes have no VM.
func (c *Config) Plan() (*bootstrap.Plan, error) {
	cluster := &bootstrap.Cluster{
		Name: c.Cluster, KubernetesVersion: c.KubernetesVersion, ControlPlane: c.ControlPlane,
		Network: c.Network, OpenJoin: c.OpenJoin, IgnoreChecks: c.IgnoreChecks,
		DynamicKubeletConfig: c.DynamicKubeletConfig, RecoverWatch: c.RecoverWatch,
	}
	if c.CSI {
		cluster.CSI = &bootstrap.CSI{}
	}
	for _, server := range c.Resolves {
		cluster.VCenters = append(cluster.VCenters, bootstrap.VCenter{Server: server})
	}
	for _, pool := range c.Pools {
		cluster.Pools = append(cluster.Pools, bootstrap.Pool{Name: pool.Name, Role: pool.Role})
	}
	plan := &bootstrap.Plan{Cluster: cluster}
	for _, member := range c.Members {
		pool := cluster.Pool(member.Pool)
		if pool == nil {
			return nil, damaged(fmt.Errorf("node %q is in the unknown pool %q", member.Name, member.Pool))
		}
		node := bootstrap.Node{Name: member.Name, ProviderID: bootstrap.ProviderID(member.UUID), IPs: member.IPs, Pool: pool}
		plan.Nodes = append(plan.Nodes, node)
	}
	return plan, nil
}

// Files returns a node's folder, as the bundle has it.
func (c *Config) Files(node bootstrap.Node) (map[string][]byte, error) {
	for _, pool := range c.Pools {
		if pool.Name == node.Pool.Name {
			return pool.Render(templates.Identity{Name: node.Name, ProviderID: node.ProviderID, IPs: node.IPs})
		}
	}
	return nil, damaged(fmt.Errorf("it has no pool %q", node.Pool.Name))
}
