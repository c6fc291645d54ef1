//go:build e2efull

package e2e

import (
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// The scenarios for machines take these things for granted.
func TestLabCloneIsSetUpByCloudInit(t *testing.T) {
	t.Parallel()
	c := newCloner(t, lab.NewWithTemplates(t))
	gateway := netip.MustParseAddr(lab.Gateway)
	static := bootstrap.MarkedNIC{
		Network: lab.NodeNetwork, Address: netip.MustParsePrefix("192.0.2.33/24"), Gateway: gateway, DNS: []netip.Addr{gateway},
	}
	storage := bootstrap.MarkedNIC{Network: lab.StorageNetwork, Address: netip.MustParsePrefix("198.51.100.33/24")}
	cp := c.start(t, "cp-1", lab.Template, "root", storage, static)
	worker := c.start(t, "w-1", lab.Template, "ops", bootstrap.MarkedNIC{Network: lab.NodeNetwork})
	s := steps{t}

	booted := s.run("root logs in at a static address", func(t *testing.T) {
		c.await(t, cp)
		c.expect(t, "root", "cp-1", map[string]string{
			"cloud-init status --wait --long":  "status: done",
			"cat /run/cloud-init/result.json":  `"datasource": "DataSourceVMware"`,
			"hostname":                         "cp-1\n",
			"ip -brief address show eth0":      "198.51.100.33/24",
			"ip route show default":            "via 192.0.2.1 dev eth1",
			"ip route show 10.244.51.0/24":     "via 192.0.2.51",
			"getent hosts " + lab.EndpointName: "192.0.2.33",
		})
	})
	leased := s.run("another user has sudo at a leased address", func(t *testing.T) {
		c.await(t, worker)
		c.expect(t, "ops", "w-1", map[string]string{
			"sudo -n cloud-init status --wait": "status: done", "sudo -n id -u": "0\n", "ip address show eth0": "dynamic",
		})
	})
	s.run("the host key outlasts a wipe", func(t *testing.T) {
		c.lab.Node(t, "w-1").Wipe(t)
		c.expect(t, "ops", "w-1", map[string]string{"hostname": "w-1\n"})
	}, leased)
	s.run("vCenter stops it, starts it, and makes another under its name", func(t *testing.T) {
		fatalIf(t, c.writer.PowerOff(t.Context(), cp))
		if ping := c.lab.Workstation.Try(t, "busybox", "ping", "-c1", "-W2", "192.0.2.33"); ping.ExitCode == 0 {
			t.Error("it answers while vCenter shows it off")
		}
		fatalIf(t, c.writer.PowerOn(t.Context(), cp))
		c.await(t, cp)
		c.expect(t, "root", "cp-1", map[string]string{"cloud-init status --wait": "status: done"})

		fatalIf(t, c.writer.PowerOff(t.Context(), cp), c.writer.Destroy(t.Context(), cp))
		c.await(t, c.start(t, "cp-1", lab.NewerTemplate, "root", static))
		c.expect(t, "root", "cp-1", map[string]string{"cat " + lab.TemplateFile: lab.NewerTemplate})
	}, booted)
	s.run("vCenter stops a node that is no clone", func(t *testing.T) {
		node := c.lab.Boot(t, "w-2", "1.34.3")
		fencer, err := c.access.ConnectFencer(t.Context(), &change.Gate{})
		fatalIf(t, err)
		defer fencer.Close()
		fatalIf(t, fencer.PowerOff(t.Context(), c.discovered(t, "w-2")))
		if ping := c.lab.Workstation.Try(t, "busybox", "ping", "-c1", "-W2", node.IP); ping.ExitCode == 0 {
			t.Error("it answers while vCenter shows it off")
		}
	})
}

// cloner makes VMs in a lab with the product's writer, from the test's own process.
type cloner struct {
	lab     *lab.Lab
	cluster *bootstrap.Cluster
	access  vcenter.Access
	session *vcenter.Session
	writer  *vcenter.Writer
}

func newCloner(t *testing.T, l *lab.Lab) cloner {
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(l.ClusterYAML(t, "1.34.3")))
	fatalIf(t, err)
	cluster.VCenters[0].Server, cluster.VCenters[0].Port = "127.0.0.1", relayToVCenter(t, l)
	c := cloner{lab: l, cluster: cluster, access: vcenter.Access{Server: cluster.VCenters[0], Account: l.VCenter.Account()}}
	c.session, err = c.access.Connect(t.Context())
	fatalIf(t, err)
	t.Cleanup(c.session.Close)
	c.writer, err = c.access.ConnectWriter(t.Context(), cluster, &change.Gate{})
	fatalIf(t, err)
	t.Cleanup(c.writer.Close)
	return c
}

// relayToVCenter returns a port of loopback that leads to the lab's vCenter.
func relayToVCenter(t *testing.T, l *lab.Lab) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fatalIf(t, err)
	t.Cleanup(func() { listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := l.Dial(t.Context(), "tcp", lab.VCenterName+":443")
			if err != nil {
				client.Close()
				continue
			}
			go pipe(server, client)
			go pipe(client, server)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

// start makes a VM and powers it on. It returns the instance UUID.
func (c cloner) start(t *testing.T, name, template, user string, nics ...bootstrap.MarkedNIC) string {
	t.Helper()
	machines := c.cluster.Pools[0].Machines
	machines.Template = template
	machines.Networks = []bootstrap.MachineNetwork{{Name: lab.NodeNetwork}, {Name: lab.StorageNetwork}}
	site, err := c.session.Site(t.Context(), c.cluster, c.access.Account)
	fatalIf(t, err)
	place, id := site.Places[machines.Placement[0]], uuid.NewString()
	order := vcenter.Order{Name: name, Template: site.Templates[template], Place: place, Host: place.Hosts[0].Object, Mark: bootstrap.Mark{
		Version: bootstrap.MarkVersion, Cluster: c.cluster.Name, Endpoint: lab.Endpoint, InstanceUUID: id,
		Template: template, Placement: machines.Placement[0], NICs: nics,
	}}
	for _, nic := range nics {
		order.Networks = append(order.Networks, place.Hosts[0].Networks[nic.Network]...)
	}
	login := guestinfo.Login{User: user, PublicKey: c.lab.Workstation.ReadFile(t, ".ssh/id_ed25519.pub")}
	fatalIf(t, c.writer.Clone(t.Context(), order))
	fatalIf(t, c.writer.Configure(t.Context(), id, func(mark bootstrap.Mark, macs []string) (map[string]string, error) {
		return guestinfo.Keys(name, mark, macs, login)
	}))
	fatalIf(t, c.writer.PowerOn(t.Context(), id))
	return id
}

func (c cloner) await(t *testing.T, instanceUUID string) {
	t.Helper()
	fatalIf(t, c.writer.AwaitGuest(t.Context(), instanceUUID))
	fatalIf(t, c.writer.TakeHostKey(t.Context(), instanceUUID))
}

func (c cloner) discovered(t *testing.T, name string) bootstrap.VM {
	t.Helper()
	topology, err := vcenter.Sessions{c.session}.Discover(t.Context(), c.cluster, vcenter.Query{})
	fatalIf(t, err)
	vms := topology.VCenters[0].VMs
	i := slices.IndexFunc(vms, func(vm bootstrap.VM) bool { return vm.Path == lab.Folder+"/"+name })
	if i < 0 {
		t.Fatalf("there is no VM %s", name)
	}
	return vms[i]
}

// expect runs commands over SSH, trusting only the host key in the VM's mark, and looks for a text in the output of each.
func (c cloner) expect(t *testing.T, user, name string, outputs map[string]string) {
	t.Helper()
	c.lab.Workstation.WriteFile(t, "pinned", "vm "+c.discovered(t, name).Mark.HostKey+"\n")
	for command, want := range outputs {
		result := c.lab.Workstation.Try(t, "ssh", "-F", "none", "-o", "HostKeyAlias=vm", "-o", "UserKnownHostsFile=pinned",
			"-o", "StrictHostKeyChecking=yes", "-o", "BatchMode=yes", "-o", "ConnectionAttempts=60", user+"@"+c.lab.Node(t, name).IP, command)
		if result.ExitCode != 0 || !strings.Contains(result.Stdout, want) {
			t.Errorf("%s: %s\nwant %q", command, result, want)
		}
	}
}
