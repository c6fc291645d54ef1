package bootstrap

import (
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Minor is the Kubernetes minor release: 34 for v1.34.3, and 0 for what is no version.
func (c *Cluster) Minor() int {
	parsed, err := version.ParseGeneric(c.KubernetesVersion)
	if err != nil {
		return 0
	}
	return int(parsed.Minor())
}

// Pool returns the pool of that name, or nil.
func (c *Cluster) Pool(name string) *Pool {
	for i := range c.Pools {
		if c.Pools[i].Name == name {
			return &c.Pools[i]
		}
	}
	return nil
}

// PoolOf returns the first pool that matches a VM's name, or nil.
func (c *Cluster) PoolOf(vmName string) *Pool {
	for i := range c.Pools {
		for _, glob := range c.Pools[i].VMs {
			if matchGlob(glob, vmName) {
				return &c.Pools[i]
			}
		}
	}
	return nil
}

// matchGlob is path.Match for names, in which a slash is an ordinary character.
func matchGlob(glob, name string) bool {
	matched, _ := path.Match(strings.ReplaceAll(glob, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return matched
}

// TagCategories lists every tag category that the cluster's addons look up.
func (c *Cluster) TagCategories() []string {
	categories := slices.Clone(c.CSICategories())
	if c.Zones != nil {
		categories = append(categories, c.Zones.RegionCategory, c.Zones.ZoneCategory)
	}
	return lists.SortedSet(categories)
}

// HostPort is the address to dial.
func (v VCenter) HostPort() string { return joinHostPort(v.Server, v.Port) }

// Host is the endpoint without its port.
func (c ControlPlane) Host() string {
	host, _, _ := net.SplitHostPort(c.Endpoint)
	return host
}

// Port is the endpoint's port.
func (c ControlPlane) Port() int {
	_, port, _ := net.SplitHostPort(c.Endpoint)
	number, _ := strconv.Atoi(port)
	return number
}

// Address is the endpoint's IP address. It is not valid where the endpoint is a name.
func (c ControlPlane) Address() netip.Addr {
	address, _ := netip.ParseAddr(c.Host())
	return address
}

// Family is an IP family, spelt as the cloud provider spells it.
type Family string

// The IP families.
const (
	IPv4 Family = "ipv4"
	IPv6 Family = "ipv6"
)

// FamilyOf returns an address's family.
func FamilyOf(address netip.Addr) Family {
	if address.Is4() {
		return IPv4
	}
	return IPv6
}

// Services returns the service subnets, or kubeadm's default where none is set.
func (n Network) Services() []netip.Prefix {
	if len(n.ServiceSubnets) == 0 {
		return []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}
	}
	return n.ServiceSubnets
}

// Families returns the nodes' IP families, the primary one first.
func (n Network) Families() []Family { return familiesOf(n.Services()) }
