package proposal

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// chosen is what a draft of machines takes from vCenter.
type chosen struct {
	placement bootstrap.Placement
	// freeMB is the datastore's, or nil if that is unknown.
	freeMB  *int64
	network string
	// endpoint is valid if it is taken from the range of addresses.
	endpoint netip.Addr
}

// chooser makes the choices that need no guess, and has a finding for each of the others.
type chooser struct {
	*Machines
	choices  *vcenter.Choices
	findings bootstrap.Findings
}

func (m *Machines) choose(choices *vcenter.Choices) (chosen, bootstrap.Findings) {
	c := &chooser{Machines: m, choices: choices}
	c.checkTemplate()
	result := chosen{endpoint: c.endpoint()}
	if cluster := c.cluster(); cluster != nil {
		datastore := c.datastore(cluster)
		result.placement, result.freeMB = bootstrap.Placement{Cluster: cluster.Path, Datastore: datastore.Name}, datastore.FreeMB
		result.network = c.network(cluster)
	}
	return result, c.findings
}

func (c *chooser) refuse(check checks.Check, subject, message, fix string) {
	c.findings = append(c.findings, check.As(bootstrap.SeverityError).Finding(subject, message, fix))
}

// oneOf is the fix for a choice that is the user's to make.
func oneOf(flag string, choices []string) string {
	if len(choices) == 0 {
		return "check that the account may see the datacenter's hosts, datastores and networks, and that a host is up"
	}
	return fmt.Sprintf("give %s, with one of: %s", flag, strings.Join(choices, ", "))
}

func (c *chooser) checkTemplate() {
	switch {
	case c.choices.TemplateProblem != "":
		fix := "give --template, with the path of a template or library:LIBRARY/ITEM"
		if len(c.choices.Templates) > 0 {
			fix += "; the inventory has " + term.List(c.choices.Templates)
		}
		c.refuse(checks.TemplateNotFound, c.Template, c.choices.TemplateProblem, fix)
	case c.choices.Template.Running:
		c.refuse(checks.TemplateUnusable, c.Template, "is a VM that is not powered off", "shut it down, and convert it to a template")
	}
}

func (c *chooser) cluster() *vcenter.ClusterChoice {
	all := c.choices.Clusters
	at := func(written string) int {
		return slices.IndexFunc(all, func(cluster vcenter.ClusterChoice) bool { return vcenter.SamePath(cluster.Path, written) })
	}
	fix := oneOf("--compute-cluster", lists.Map(all, func(cluster vcenter.ClusterChoice) string { return cluster.Path }))
	switch i := at(cmp.Or(c.ComputeCluster, c.choices.TemplateCluster)); {
	case i >= 0:
		return &all[i]
	case c.ComputeCluster != "":
		c.refuse(checks.PlacementNotFound, c.ComputeCluster, "is no compute cluster of the folder's datacenter that has a host up", fix)
	case len(all) == 1:
		return &all[0]
	case len(all) == 0:
		c.refuse(checks.PlacementNotFound, c.server.Folders[0], "is in a datacenter in which no host can take a VM", fix)
	default:
		c.refuse(checks.ValueNeeded, "--compute-cluster", "the datacenter has several, and the template is in none of them", fix)
	}
	return nil
}

func (c *chooser) datastore(cluster *vcenter.ClusterChoice) vcenter.DatastoreChoice {
	all := cluster.Datastores
	fix := oneOf("--datastore", lists.Map(all, func(d vcenter.DatastoreChoice) string { return d.Name }))
	named := lists.Filter(all, func(d vcenter.DatastoreChoice) bool {
		return d.Name == c.Datastore || vcenter.SamePath(d.Path, c.Datastore)
	})
	shared := lists.Filter(all, func(d vcenter.DatastoreChoice) bool { return d.Shared })
	measured := lists.Filter(shared, func(d vcenter.DatastoreChoice) bool { return d.FreeMB != nil })
	switch {
	case len(named) > 0:
		return named[0]
	case c.Datastore != "":
		c.refuse(checks.PlacementNotFound, c.Datastore, "is no datastore to which a host of "+cluster.Path+" can write", fix)
	case len(measured) > 0:
		return slices.MaxFunc(measured, func(a, b vcenter.DatastoreChoice) int { return cmp.Compare(*a.FreeMB, *b.FreeMB) })
	case len(shared) == 1:
		return shared[0]
	case len(shared) == 0:
		c.refuse(checks.ValueNeeded, "--datastore", "the hosts of "+cluster.Path+" share none", fix)
	default:
		c.refuse(checks.ValueNeeded, "--datastore", "the hosts of "+cluster.Path+" share several, whose free space is unknown", fix)
	}
	return vcenter.DatastoreChoice{}
}

// network returns it as cluster.yaml must name it: by its path only where several have its name.
func (c *chooser) network(cluster *vcenter.ClusterChoice) string {
	all := cluster.Networks
	written := func(network vcenter.Network) string {
		if slices.ContainsFunc(all, func(other vcenter.Network) bool { return other.Name == network.Name && other != network }) {
			return network.Path
		}
		return network.Name
	}
	fitting := lists.Filter(all, func(n vcenter.Network) bool { return slices.Contains(c.choices.TemplateNetworks, n.Ref) })
	if c.Network != "" {
		fitting = lists.Filter(all, func(n vcenter.Network) bool { return n.Name == c.Network || vcenter.SamePath(n.Path, c.Network) })
	} else if len(fitting) == 0 {
		fitting = all
	}

	fix := oneOf("--network", lists.Map(all, written))
	switch {
	case len(fitting) == 1:
		return written(fitting[0])
	case len(all) == 0:
		c.refuse(checks.NetworkNotFound, cluster.Path, "has no host with a network", fix)
	case c.Network == "":
		c.refuse(checks.ValueNeeded, "--network", "the hosts of "+cluster.Path+" have several, and the template singles out none", fix)
	case len(fitting) == 0:
		c.refuse(checks.NetworkNotFound, c.Network, "is no network of a host of "+cluster.Path, fix)
	default:
		c.refuse(checks.NetworkNotFound, c.Network, "is the name of several networks", oneOf("--network", lists.Map(fitting, written)))
	}
	return ""
}

// endpoint checks that there are addresses for all. Without an endpoint, it gives kube-vip the last that is free: new VMs take the lowest.
func (c *chooser) endpoint() netip.Addr {
	given := c.endpointAddress()
	if holder := c.holder(given); holder != "" {
		c.refuse(checks.ValueNeeded, "--endpoint", fmt.Sprintf("kube-vip cannot hold %s, which %s has", given, holder),
			"give a free address, or the DNS name of a load balancer")
	}
	if c.Addresses == "" {
		return netip.Addr{}
	}
	wanted, purpose := c.ControlPlanes+c.Workers, "the VMs"
	if c.Endpoint == "" {
		wanted, purpose = wanted+1, "the VMs and the endpoint"
	}
	var free []netip.Addr
	first, last := c.nic.Range()
	for address := last; address.IsValid() && !address.Less(first) && len(free) < wanted; address = address.Prev() {
		if c.isFree(address) && address != given {
			free = append(free, address)
		}
	}
	if len(free) < wanted {
		c.refuse(checks.AddressPoolExhausted, c.nic.Addresses, fmt.Sprintf("has %d free, and %s need %d", len(free), purpose, wanted),
			"give --addresses a wider range, or ask for fewer VMs")
	}
	if c.Endpoint != "" || len(free) == 0 {
		return netip.Addr{}
	}
	return free[0]
}

func (c *chooser) isFree(address netip.Addr) bool {
	subnet := c.subnet()
	broadcast := address.Is4() && !subnet.Contains(address.Next())
	return address != subnet.Addr() && !broadcast && address != c.nic.Gateway && c.holder(address) == ""
}

// holder names what has an address, if anything is known to. vCenter and the name servers need not be VMs that the account sees.
func (c *chooser) holder(address netip.Addr) string {
	server, _ := netip.ParseAddr(c.server.Server)
	switch {
	case !address.IsValid():
		return ""
	case address == server:
		return "vCenter"
	case slices.Contains(c.nic.DNS, address):
		return "a name server"
	}
	return c.choices.Held[address]
}
