package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/plancheck"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// liveNode is a Node and, once it is found, its VM.
type liveNode struct {
	*corev1.Node
	vm *bootstrap.VM
}

func (m *Import) addNode(node *corev1.Node) {
	if !slices.ContainsFunc(m.liveNodes, func(earlier liveNode) bool { return earlier.Name == node.Name }) {
		m.liveNodes = append(m.liveNodes, liveNode{Node: node})
	}
}

// uuid prefers the systemUUID, since a provider ID can name another cluster's VM.
func (n liveNode) uuid() string {
	return cmp.Or(identity.KubeletUUID(n.Node), identity.BoundUUID(n.Node))
}

// vmName is the Node's own name where the VM is not known.
func (n liveNode) vmName() string {
	if n.vm == nil {
		return n.Name
	}
	return n.vm.Name
}

// Finder looks up VMs by BIOS UUID in one vCenter. The authorities are the cluster's copy of its caFile, or nil.
type Finder func(ctx context.Context, vcenter bootstrap.VCenter, authorities []byte, uuids []string) ([]bootstrap.VM, error)

// LiveFinder reads vCenter with the user's login, where that may be sent.
func LiveFinder(accounts *credentials.Resolver, progress *term.Progress) Finder {
	return func(ctx context.Context, server bootstrap.VCenter, authorities []byte, uuids []string) ([]bootstrap.VM, error) {
		login, err := accounts.ForDiscovered(server, authorities)
		if err != nil {
			return nil, err
		}
		defer progress.Working("Finding the Nodes' VMs")()
		session, err := vcenter.Connect(ctx, login.Server, login.Authorities, login.Account)
		if err != nil {
			return nil, credentials.WithTrustHint(err)
		}
		defer session.Close()
		topology, err := vcenter.Sessions{session}.Find(ctx, uuids...)
		if err != nil {
			return nil, err
		}
		return topology.VCenters[0].Others, nil
	}
}

// FindVMs ties each Node to its VM. A vCenter that cannot be read leaves a finding, not an error.
func (m *Import) FindVMs(ctx context.Context, find Finder) error {
	uuids := lists.Filter(lists.Map(m.liveNodes, liveNode.uuid), func(uuid string) bool { return uuid != "" })
	if len(uuids) == 0 {
		return nil
	}
	type located struct {
		vm      *bootstrap.VM
		vcenter int
	}
	found := map[string][]located{}
	for i, server := range m.cluster.VCenters {
		vms, err := find(ctx, server, m.authorities[server.CAFile].Data, uuids)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			m.reportUnread(server, fmt.Sprintf("vcenters[%d]", i), err)
		}
		for j := range vms {
			for _, uuid := range identity.Spellings(vms[j].UUID) {
				found[uuid] = append(found[uuid], located{&vms[j], i})
			}
		}
	}

	folders := map[int][]string{}
	for i, node := range m.liveNodes {
		if vms := found[strings.ToLower(node.uuid())]; len(vms) == 1 {
			m.liveNodes[i].vm = vms[0].vm
			folders[vms[0].vcenter] = lists.Union(folders[vms[0].vcenter], path.Dir(vms[0].vm.Path))
		}
	}
	for i, paths := range folders {
		m.cluster.VCenters[i].Folders = outermost(paths)
	}
	return nil
}

// reportUnread gives the cause a finding of its own, because a needed value's message becomes a comment in the file.
func (m *Import) reportUnread(server bootstrap.VCenter, field string, err error) {
	m.report(checks.NotChecked.As(bootstrap.SeverityWarning).Finding(server.Server,
		err.Error()+"\nnot checked: the VMs behind the Nodes",
		cmp.Or(diag.Fix(err), "import again once vCenter answers")))
	if credentials.IsWithheld(err) {
		return
	}
	m.valueNeeded("nodes", "names each VM after its Node, because "+server.Server+" could not be read",
		"correct each vm here and under pools, or import again")

	// The trust that failed need not be the one that goes into the file.
	untrusted, failed := errors.AsType[*vcenter.UntrustedError](err)
	switch {
	case !failed:
	case server.Thumbprint != "" && server.Thumbprint != untrusted.Certificate.SHA256 && server.Thumbprint != untrusted.Certificate.SHA1:
		m.valueNeeded(field+".thumbprint", "is not that of the certificate that vCenter presented",
			"write the one that the vSphere Client shows")
	case server.CAFile != "" && server.CAFile == m.environmentCAFile:
		m.valueNeeded(field+".caFile", "did not verify the certificate that vCenter presented", "name the authority that signed it")
	}
}

// outermost leaves out each folder that lies in another.
func outermost(folders []string) []string {
	slices.Sort(folders)
	return slices.DeleteFunc(slices.Clone(folders), func(folder string) bool {
		return slices.ContainsFunc(folders, func(other string) bool { return strings.HasPrefix(folder, other+"/") })
	})
}

// finishNodes pins each Node's name and addresses, so that no rule can change them.
func (m *Import) finishNodes() {
	var unknown []string
	var subnets []netip.Prefix
	subnetsKnown, vmsByName := len(m.liveNodes) > 0, map[string]int{}
	for _, node := range m.liveNodes {
		vmsByName[node.vmName()]++
	}
	for _, node := range m.liveNodes {
		pin := bootstrap.NodeOverride{VM: node.vmName(), Name: node.Name, IPs: m.addressesOf(node)}
		if node.vm == nil {
			unknown = append(unknown, node.Name)
		} else if vmsByName[pin.VM] > 1 {
			pin.VM = node.vm.Path
		}
		field := fmt.Sprintf("nodes[%d].ips", len(m.cluster.Nodes))
		if len(pin.IPs) == 0 {
			m.valueNeeded(field, "is not known: Node "+node.Name+" has no InternalIP", "write the address that the node should have")
		}
		for _, ip := range pin.IPs {
			var address bootstrap.Address
			if node.vm != nil {
				address, _ = plancheck.AddressOf(node.vm, ip)
			}
			virtual := address.Bits == ip.BitLen()
			if virtual && ip == m.endpointAddress() || ip == m.kubeVIPAddress() {
				m.valueNeeded(field, "is the API server's virtual address, which Node "+node.Name+" holds only until it moves",
					"write the VM's own address")
			}
			subnets, subnetsKnown = lists.Union(subnets, address.Subnet()), subnetsKnown && address.Bits > 0 && !virtual
		}
		m.cluster.Nodes = append(m.cluster.Nodes, pin)
	}
	if len(unknown) > 0 {
		m.valueNeeded("nodes", "names each VM after its Node where no single VM with its UUID was found: "+term.List(unknown),
			"correct each vm here and under pools, or import again with VSPHERE_SERVER and a login set")
	}
	// With these, a node that joins later needs no pin.
	if network := &m.cluster.Network; subnetsKnown && len(network.NodeSubnets) == 0 && network.NodeNetwork == "" {
		network.NodeSubnets = subnets
	}
}

// addressesOf returns a Node's address for each of the cluster's IP families.
func (m *Import) addressesOf(node liveNode) []netip.Addr {
	var addresses []netip.Addr
	offered := slices.Concat(kube.ProvidedIPs(node.Node), kube.InternalIPs(node.Node))
	for _, family := range m.cluster.Network.Families() {
		if i := slices.IndexFunc(offered, func(ip netip.Addr) bool { return bootstrap.FamilyOf(ip) == family && ip.IsGlobalUnicast() }); i >= 0 {
			addresses = append(addresses, offered[i])
		}
	}
	return addresses
}

// reportExternalIPs names the Nodes that would lose theirs: the bundle's provider gives one only in network.externalSubnets.
func (m *Import) reportExternalIPs() {
	var losing []string
	for _, node := range m.liveNodes {
		if slices.ContainsFunc(node.Status.Addresses, func(address corev1.NodeAddress) bool {
			ip, _ := netip.ParseAddr(address.Address)
			return address.Type == corev1.NodeExternalIP && !slices.ContainsFunc(m.cluster.Network.ExternalSubnets,
				func(subnet netip.Prefix) bool { return subnet.Contains(ip) })
		}) {
			losing = append(losing, node.Name)
		}
	}
	if len(losing) > 0 {
		m.report(checks.NotImported.Finding("ExternalIP", "would be taken from these Nodes: "+term.List(losing),
			"if anything uses it, list its subnet under network.externalSubnets, and under nodeSubnets too where it is also the InternalIP"))
	}
}
