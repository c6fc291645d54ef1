package bundle

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/plancheck"
)

// For any inventory, either a finding is an error, or every node's --node-ip is what the
// rendered rules make the cloud provider select, in whatever order the guest lists its addresses.
func TestTheKubeletAndTheProviderAgreeOnEveryAddress(t *testing.T) {
	const bundles = 120
	seen := map[string]int{}
	for seed := uint64(0); seen["bundle"] < bundles && seed < 100*bundles; seed++ {
		text, topology := randomSite(rand.New(rand.NewPCG(seed, 0)))
		cluster, err := bootstrap.Parse("cluster.yaml", []byte(text))
		if err != nil {
			continue // such as a pin inside an exclusion
		}
		plan, findings := bootstrap.NewPlan(cluster, topology)
		if findings = append(findings, plancheck.Run(plan, time.Time{})...); findings.Err() != nil {
			for _, finding := range findings {
				seen[finding.Check]++
			}
			continue
		}
		b, err := Build(plan)
		must(t, err)
		provider := readProviderConfig(t, b)
		seen["bundle"]++
		seen[strings.Join(provider.families(), "+")]++
		for _, vm := range topology.VCenters[0].VMs {
			var selected []string
			for _, family := range provider.families() {
				selected = append(selected, strings.Join(provider.mayChoose(vm, family), " or "))
			}
			if got, want := nodeIPFlag(t, b, vm.Name), strings.Join(selected, ","); got != want || got == "" {
				inventory, _ := topology.Marshal()
				t.Fatalf("seed %d: %s has --node-ip=%s, and the provider selects %q by %+v\n%s\n%s",
					seed, vm.Name, got, want, provider.Nodes, text, inventory)
			}
		}
		for _, rule := range []string{"nodeSubnets", "nodeNetwork", "externalSubnets", "excludeSubnets", "ips", "kubeVIP: true"} {
			seen[rule] += strings.Count(text, rule)
		}
	}
	// A generator that stopped reaching one of these would prove less without failing.
	for _, kind := range []string{
		"ipv4", "ipv6", "ipv4+ipv6", "ipv6+ipv4", "nodeSubnets", "nodeNetwork", "externalSubnets", "excludeSubnets", "ips", "kubeVIP: true",
		"address-ambiguous", "address-missing", "address-duplicate", "address-disagrees", "endpoint-in-use",
	} {
		if seen[kind] == 0 || seen["bundle"] < bundles {
			t.Errorf("%s never came up: %v", kind, seen)
		}
	}
	t.Log(seen)
}

// segment is a network of the generated sites. Its addresses are few, so that they collide.
type segment struct {
	name   string
	v4, v6 string
}

var segments = []segment{
	{"k8s", "192.0.2.%d", "2001:db8:a::%d"}, {"storage", "198.51.100.%d", "2001:db8:b::%d"}, {"K8S", "203.0.113.%d", "2001:db8:c::%d"},
}

func (s segment) subnets() string {
	return fmt.Sprintf(`%s/24, "%s/64"`, fmt.Sprintf(s.v4, 0), fmt.Sprintf(s.v6, 0))
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomSite(random *rand.Rand) (clusterYAML string, _ *bootstrap.Topology) {
	const v4, v6 = "10.96.0.0/12", `"fd00::/112"`
	services := oneOf(random, v4, v4, v6, v4+", "+v6, v6+", "+v4)
	endpoint := fmt.Sprintf(oneOf(random, segments[0].v4, segments[0].v6), oneOf(random, 100, 100, 10))
	network := "serviceSubnets: [" + services + "]" + oneOf(random, "", ", nodeNetwork: k8s",
		", nodeSubnets: ["+segments[0].subnets()+"]", ", nodeSubnets: ["+segments[2].subnets()+", "+segments[0].subnets()+"]")
	network += oneOf(random, "", "", ", externalSubnets: ["+oneOf(random, segments...).subnets()+"]")
	network += oneOf(random, "", "", ", excludeSubnets: ["+oneOf(random, segments[1].subnets(), `192.0.2.64/27, "2001:db8:a::60/123"`)+"]")

	inventory := bootstrap.Inventory{Datacenters: []string{"/dc1"}}
	var entries []string
	for i, name := range []string{"cp-1", "w-1", "w-2", "w-3"}[:2+random.IntN(3)] {
		vm := bootstrap.VM{
			Name: name, Hostname: name, Path: "/dc1/vm/" + name, UUID: fmt.Sprintf("42010203-0405-0607-0809-%012d", i),
			Power: bootstrap.PoweredOn, ToolsRunning: true, NICs: randomNICs(random, 10+i, endpoint),
		}
		if random.IntN(3) == 0 {
			pin := oneOf(random, oneOf(random, vm.NICs...).Addresses...).IP
			entries = append(entries, fmt.Sprintf("{vm: %s, ips: [%q]}", name, pin))
		}
		inventory.VMs = append(inventory.VMs, vm)
	}
	return fmt.Sprintf(`apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: random
kubernetesVersion: v1.34.3
vcenters: [{server: vc.example.com, folders: [/dc1/vm]}]
controlPlane: {endpoint: %q, kubeVIP: %t}
pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"]}]
network: {%s}
nodes: [%s]
`, endpoint, random.IntN(3) == 0, network, strings.Join(entries, ", ")), &bootstrap.Topology{VCenters: []bootstrap.Inventory{inventory}}
}

func randomNICs(random *rand.Rand, host int, endpoint string) []bootstrap.NIC {
	address := func(text string, onLink bool) bootstrap.Address {
		ip := netip.MustParseAddr(text)
		if !onLink {
			return bootstrap.Address{IP: ip, Bits: oneOf(random, 0, ip.BitLen())}
		}
		if ip.Is4() {
			return bootstrap.Address{IP: ip, Bits: 24}
		}
		return bootstrap.Address{IP: ip, Bits: 64}
	}
	var nics []bootstrap.NIC
	for i, s := range segments {
		if i > 0 && random.IntN(3) > 0 {
			continue
		}
		known := random.IntN(6) > 0
		nic := bootstrap.NIC{Network: s.name, Virtual: i == 0 || random.IntN(4) > 0,
			Addresses: []bootstrap.Address{address(fmt.Sprintf(s.v4, host), known), address(fmt.Sprintf(s.v6, host), known)}}
		for range oneOf(random, 0, 0, 1, 2) {
			extra := oneOf(random, endpoint, fmt.Sprintf(s.v4, 77), fmt.Sprintf(s.v6, 77), "10.96.0.10", "fd00::a", "169.254.7.7", "fe80::1")
			nic.Addresses = append(nic.Addresses, address(extra, random.IntN(3) == 0))
		}
		random.Shuffle(len(nic.Addresses), func(a, b int) { nic.Addresses[a], nic.Addresses[b] = nic.Addresses[b], nic.Addresses[a] })
		nics = slices.Insert(nics, random.IntN(len(nics)+1), nic)
	}
	return nics
}

func nodeIPFlag(t *testing.T, b *Bundle, node string) string {
	t.Helper()
	var join kubeadm.JoinConfiguration
	must(t, yaml.Unmarshal(b.Files["nodes/"+node+"/join.yaml"], &join))
	for _, arg := range join.NodeRegistration.KubeletExtraArgs {
		if arg.Name == "node-ip" {
			return arg.Value
		}
	}
	return ""
}

// providerConfig is vsphere.conf as the cloud provider reads it. It shares no code with the planner.
type providerConfig struct {
	VCenter map[string]struct{ IPFamily []string }
	Nodes   map[string]string
}

func readProviderConfig(t *testing.T, b *Bundle) (config providerConfig) {
	t.Helper()
	for document := range strings.SplitSeq(string(b.Addons()), "\n---\n") {
		var configMap corev1.ConfigMap
		if strings.Contains(document, "\nkind: ConfigMap\n") {
			must(t, yaml.Unmarshal([]byte(document), &configMap))
			must(t, yaml.Unmarshal([]byte(configMap.Data["vsphere.conf"]), &config))
		}
	}
	return config
}

func (c providerConfig) families() []string { return c.VCenter["vc.example.com"].IPFamily }

// mayChoose lists every InternalIP that the provider could give a VM, over all orders of its addresses.
func (c providerConfig) mayChoose(vm bootstrap.VM, family string) []string {
	internal, fallback := c.side(vm, family, "internal", "Internal")
	if external, _ := c.side(vm, family, "external", "External"); len(internal)+len(external) == 0 {
		internal = fallback
	}
	slices.Sort(internal)
	return slices.Compact(internal)
}

// side returns the addresses that tie under one side's rules, and all that it does not exclude.
func (c providerConfig) side(vm bootstrap.VM, family, side, title string) (best, usable []string) {
	position := func(key string, ip net.IP) int {
		return slices.IndexFunc(strings.Split(c.Nodes[key], ","), func(cidr string) bool {
			_, subnet, err := net.ParseCIDR(cidr)
			return err == nil && subnet.Contains(ip)
		})
	}
	const byName = 1 << 30
	bestRank := byName
	for _, nic := range vm.NICs {
		for _, address := range nic.Addresses {
			ip := net.ParseIP(address.IP.String())
			if !nic.Virtual || ip.IsLinkLocalUnicast() || (ip.To4() != nil) != (family == "ipv4") ||
				position("exclude"+title+"NetworkSubnetCidr", ip) >= 0 {
				continue
			}
			usable = append(usable, ip.String())
			rank := position(side+"NetworkSubnetCidr", ip)
			if rank < 0 && strings.EqualFold(nic.Network, c.Nodes[side+"VmNetworkName"]) {
				rank = byName
			}
			if rank >= 0 && rank < bestRank {
				best, bestRank = nil, rank
			}
			if rank == bestRank {
				best = append(best, ip.String())
			}
		}
	}
	return best, usable
}
