package lab

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

const (
	// StorageSubnet is on each node's first NIC and has the default route, so it is what kubeadm would pick unaided.
	StorageSubnet = "198.51.100.0/24"
	// NodeSubnet is on each node's second NIC, and is the one that the cluster should use.
	NodeSubnet = "192.0.2.0/24"
	// PodSubnet is split into a /24 for each node.
	PodSubnet = "10.244.0.0/16"

	// EndpointName points at the first node whose name starts with cp-, unless SetDNS moves it.
	EndpointName = "api.lab.test"
	// Endpoint is the control plane's address.
	Endpoint = EndpointName + ":6443"

	// Nodes are numbered, and a node's number is the last byte of its addresses.
	firstNumber, lastNumber = 11, 60

	workstationName = "workstation"
	hostsFile       = "/etc/lab-hosts"
)

// nicSubnets is indexed by NIC.
var nicSubnets = [...]string{StorageSubnet, NodeSubnet}

// hubAddress serves DNS, images and vCenter. It is also the default gateway, and forwards nothing.
var hubAddress = address(StorageSubnet, 1)

func address(subnet string, number int) netip.Addr {
	bytes := netip.MustParsePrefix(subnet).Addr().As4()
	bytes[3] = byte(number)
	return netip.AddrFrom4(bytes)
}

func podSubnet(number int) string { return fmt.Sprintf("10.244.%d.0/24", number) }

func macAddress(number, nic int) string { return fmt.Sprintf("00:50:56:00:%02x:%02x", nic, number) }

// startWorkstation boots the machine whose network namespace is the hub: it has a bridge for each subnet,
// and its first process is the DNS server. That stays root: a change of identity would cancel its parent-death signal.
func (l *Lab) startWorkstation(t T) {
	t.Helper()
	m := l.newMachine(t, workstationName).WithEnv(Credentials()...)
	m.installFile(t, hostsFile, "")
	m.installLink(t, "/usr/bin/kubectl", "/lab/kubernetes/"+testbin.Latest+"/bin/kubectl")
	m.boot(t, bootSpec{Init: []string{
		"/usr/sbin/dnsmasq", "--keep-in-foreground", "--user=root", "--group=root", "--pid-file=", "--log-facility=-",
		"--no-resolv", "--no-hosts", "--local=/#/", "--addn-hosts=" + hostsFile,
	}}, func(pid int) {
		commands := []string{"link set lo up"}
		for nic, subnet := range nicSubnets {
			// A bridge would otherwise change its own MAC address as nodes come and go.
			commands = append(commands,
				fmt.Sprintf("link add br%d address %s up type bridge", nic, macAddress(1, nic)),
				fmt.Sprintf("address add %s/24 dev br%d", address(subnet, 1), nic))
		}
		ip(t, pid, append(commands, podRoutes(0)...)...)
	})
	l.Workstation = m
}

// plugIn gives a booting node its two NICs, and returns the names of their ends on the hub.
func (l *Lab) plugIn(t T, pid, number int) (links []string) {
	t.Helper()
	outside, inside := []string{}, []string{"link set lo up"}
	for nic, subnet := range nicSubnets {
		links = append(links, fmt.Sprintf("n%d-%d", number, nic))
		outside = append(outside, fmt.Sprintf("link add %s master br%d up type veth peer name eth%[2]d address %s netns %d",
			links[nic], nic, macAddress(number, nic), pid))
		inside = append(inside,
			fmt.Sprintf("link set eth%d up", nic),
			fmt.Sprintf("address add %s/24 dev eth%d", address(subnet, number), nic))
	}
	l.ipOnHub(t, outside...)
	ip(t, pid, append(append(inside, "route add default via "+hubAddress.String()), podRoutes(number)...)...)
	return links
}

// unplug removes a node's NICs at once: the kernel takes its time over a dead machine's network.
func (l *Lab) unplug(t T, links []string) {
	t.Helper()
	for _, link := range links {
		// Those of a node that has shut itself down may be gone.
		l.Workstation.Sh(t, fmt.Sprintf("ip link delete %s || ! ip link show %[1]s", link))
	}
}

// podRoutes stands in for a CNI's routing: every other node's pods are behind that node.
func podRoutes(own int) []string {
	var commands []string
	for number := firstNumber; number <= lastNumber; number++ {
		if number != own {
			commands = append(commands, fmt.Sprintf("route add %s via %s", podSubnet(number), address(NodeSubnet, number)))
		}
	}
	return commands
}

func (l *Lab) ipOnHub(t T, commands ...string) {
	t.Helper()
	hub, err := l.Workstation.pid()
	must(t, err)
	ip(t, hub, commands...)
}

// ip runs the host's ip program in the network namespace of a process.
func ip(t T, pid int, commands ...string) {
	t.Helper()
	cmd := exec.Command("nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", pid), "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("ip: %v\n%s", err, output)
	}
}

// SetDNS makes the lab's DNS server answer a name with an address.
func (l *Lab) SetDNS(t T, name, ip string) {
	t.Helper()
	addr, err := netip.ParseAddr(ip)
	must(t, err)
	l.mutex.Lock()
	l.hosts[name] = addr
	l.mutex.Unlock()
	l.publishHosts(t)
	Eventually(t, name+" resolves", func() error {
		if answer := l.Workstation.Try(t, "getent", "ahostsv4", name); !strings.HasPrefix(answer.Stdout, ip+" ") {
			return fmt.Errorf("getent: %s", answer)
		}
		return nil
	})
}

func (l *Lab) publishHosts(t T) {
	t.Helper()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var hosts strings.Builder
	for name, addr := range l.hosts {
		fmt.Fprintln(&hosts, addr, name)
	}
	l.Workstation.Pipe(t, hosts.String(), "sh", "-c", "cat >"+hostsFile+" && kill -HUP 1")
}

// Dial connects from the workstation to a node, a pod or a name in the lab's DNS.
func (l *Lab) Dial(ctx context.Context, network, hostPort string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	l.mutex.Lock()
	addr, known := l.hosts[host]
	l.mutex.Unlock()
	// A name must not reach Go's resolver, whose threads are outside the lab.
	if !known {
		if addr, err = netip.ParseAddr(host); err != nil {
			return nil, fmt.Errorf("the lab has no host %s", host)
		}
	}
	err = l.Workstation.inNamespace("net", func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(addr.String(), port))
		return err
	})
	return conn, err
}

// listen opens a port of the hub, under a DNS name, for a server in the test process.
func (l *Lab) listen(t T, name string, port uint16) net.Listener {
	t.Helper()
	l.SetDNS(t, name, hubAddress.String())
	return l.listenAt(t, netip.AddrPortFrom(hubAddress, port))
}

func (l *Lab) listenAt(t T, address netip.AddrPort) (listener net.Listener) {
	t.Helper()
	must(t, l.Workstation.inNamespace("net", func() (err error) {
		listener, err = net.Listen("tcp", address.String())
		return err
	}))
	return listener
}

// serve answers on a listener until the lab ends.
func (l *Lab) serve(listener net.Listener, handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.servers = append(l.servers, server)
	go func() { _ = server.Serve(listener) }()
	return server
}

func (l *Lab) resolves(name string) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	_, known := l.hosts[name]
	return known
}
