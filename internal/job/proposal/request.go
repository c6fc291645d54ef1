package proposal

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Request is what a person says about a cluster whose VMs are yet to be made. Each field is a flag of `config init`.
type Request struct {
	Template                           string
	KubernetesVersion, Endpoint        string
	ControlPlanes, Workers             int
	ComputeCluster, Datastore, Network string
	Addresses, Gateway                 string
	DNS                                []string
}

// flagOf names the flag behind each key of a draft that a flag can spoil.
var flagOf = map[string]string{
	"kubernetesVersion":                       "--kubernetes-version",
	"controlPlane.endpoint":                   "--endpoint",
	"pools[0].machines.count":                 "--control-planes",
	"pools[1].machines.count":                 "--workers",
	"pools[0].machines.template":              "--template",
	"pools[0].machines.networks[0].addresses": "--addresses",
	"pools[0].machines.networks[0].prefix":    "--addresses",
	"pools[0].machines.networks[0].gateway":   "--gateway",
	"pools[0].machines.networks[0].dns":       "--dns",
}

// Machines is a [Request] that has been checked.
type Machines struct {
	Request
	server bootstrap.VCenter
	// nic is what the request says of the VMs' one network, which is all but its name.
	nic bootstrap.MachineNetwork
}

// NewMachines checks a request without asking vCenter. The error is a [diag.Problems] that names flags.
func NewMachines(server bootstrap.VCenter, request Request) (*Machines, error) {
	m := &Machines{Request: request, server: server}
	if err := m.parse().Err(); err != nil {
		return nil, err
	}
	if err := m.loadTrial().Err(); err != nil {
		return nil, err
	}
	if endpoint, subnet := m.endpointAddress(), m.subnet(); endpoint.IsValid() && subnet.IsValid() {
		if !subnet.Contains(endpoint) || endpoint == m.nic.Gateway {
			return nil, diag.Problems{{
				Field: "--endpoint", Message: fmt.Sprintf("kube-vip cannot hold %s for nodes in %s", endpoint, subnet),
				Fix: "give a free address of that subnet, or the DNS name of a load balancer",
			}}
		}
	}
	return m, nil
}

func (m *Machines) parse() (problems diag.Problems) {
	reject := func(flag, message, fix string) {
		problems = append(problems, diag.Problem{Field: flag, Message: message, Fix: fix})
	}
	address := func(flag, text string) netip.Addr {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			reject(flag, fmt.Sprintf("%q is no IP address", text), "write it like 192.0.2.1")
		}
		return ip
	}
	if m.ControlPlanes < 1 {
		reject("--control-planes", "must be at least 1", "use 1, or 3 for a cluster that outlasts the loss of one")
	}
	if m.Addresses != "" {
		addresses, prefix, _ := strings.Cut(m.Addresses, "/")
		m.nic.Addresses = addresses
		m.nic.Prefix, _ = strconv.Atoi(prefix) // 0 for what is no number
		if first, _ := m.nic.Range(); m.nic.Prefix < 1 || !first.IsValid() {
			reject("--addresses", fmt.Sprintf("%q is no range with a prefix length", m.Addresses), "write it like 192.0.2.21-192.0.2.40/24")
		}
	}
	if m.Gateway != "" {
		m.nic.Gateway = address("--gateway", m.Gateway)
		if m.Addresses == "" {
			reject("--gateway", "needs --addresses, since DHCP brings its own gateway", "add --addresses FIRST-LAST/PREFIX, or leave it out")
		}
	}
	m.nic.DNS = lists.Map(m.DNS, func(text string) netip.Addr { return address("--dns", text) })
	return problems
}

// loadTrial has the loader of cluster.yaml judge the flags, in a draft with made-up values for all else.
func (m *Machines) loadTrial() (problems diag.Problems) {
	trial := *m
	trial.KubernetesVersion = cmp.Or(m.KubernetesVersion, fmt.Sprintf("v1.%d.0", release.Newest))
	trial.Endpoint = cmp.Or(m.Endpoint, "api.example.com")
	place := bootstrap.Placement{Cluster: "/dc/host/cluster", Datastore: "datastore"}
	text, _ := trial.write(&bootstrap.Inventory{}, &vcenter.Choices{}, chosen{placement: place, network: "network"})

	cluster, err := bootstrap.Parse("", []byte(text))
	if err == nil {
		// The loader also takes older releases, for the commands that work on a running cluster.
		if release.IsBefore(cluster.KubernetesVersion, fmt.Sprintf("v1.%d.0", release.OldestRendered)) {
			return diag.Problems{{
				Field: "--kubernetes-version", Message: cluster.KubernetesVersion + " is too old for a new cluster",
				Fix: fmt.Sprintf("use 1.%d to 1.%d", release.OldestRendered, release.Newest),
			}}
		}
		return nil
	}
	for _, problem := range diag.AsProblems(err) {
		key, _, _ := strings.Cut(problem.Field, ".dns[")
		flag := cmp.Or(flagOf[key], flagOf[key+".dns"])
		if flag != "" {
			problems = lists.Union(problems, diag.Problem{Field: flag, Message: problem.Message, Fix: problem.Fix})
		}
	}
	return problems
}

// subnet is that of the static addresses. It is not valid with DHCP.
func (m *Machines) subnet() netip.Prefix {
	first, _ := m.nic.Range()
	return netip.PrefixFrom(first, m.nic.Prefix).Masked()
}

// endpointAddress is not valid for an endpoint that is a name, or not given.
func (m *Machines) endpointAddress() netip.Addr {
	host, _, _ := bootstrap.ParseServer(m.Endpoint) // the trial draft reports what is no endpoint
	address, _ := netip.ParseAddr(host)
	return address
}
