package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const (
	// templateRoot is the folder, among the tools, of the templates' root file system.
	templateRoot     = "template"
	templateHostName = "debian-template"
)

// clone is what a node has that was made from a template. It gets its name, addresses and keys from cloud-init alone.
type clone struct {
	template string
	// serial makes the names of its links on the hub.
	serial int
	// backdoor answers its guest while it runs.
	backdoor *http.Server
	// routed says that it has had its pod network since it last booted.
	routed bool
}

// addClone gives a VM that starts for the first time a machine with its template's disk.
func (l *Lab) addClone(t T, vm vcsim.VM) *Node {
	t.Helper()
	n := l.register(t, NodeSpec{Name: path.Base(vm.Path), Bare: true, NoCNI: true}, func(n *Node) {
		n.VM, n.Zone = VM{Path: vm.Path, UUID: vm.UUID}, ZoneA
		n.clone = &clone{template: vm.ExtraConfig[templateKey], serial: len(l.machines)}
		n.rootFS, n.hostName = templateRoot, templateHostName
	})
	n.installOS(t)
	return n
}

// installTemplate adds to a bare disk what makes cloud-init run, and takes away what cloud-init is to provide.
func (n *Node) installTemplate(t T) {
	t.Helper()
	n.installTree(t, "clonefs")
	n.installFile(t, "/etc/hostname", templateHostName+"\n")
	n.installFile(t, TemplateFile, n.clone.template+"\n")
	must(t, os.Remove(n.diskPath(t, "/etc/resolv.conf")))
	n.installLink(t, "/etc/resolv.conf", "/run/systemd/resolve/stub-resolv.conf")
	n.enableUnit(t, "systemd-networkd.service")
	n.enableUnit(t, "systemd-networkd-wait-online.service")
	if n.hostKey != (sshKey{}) { // after Wipe
		keys, err := json.Marshal(map[string]string{"ed25519_private": n.hostKey.private, "ed25519_public": n.hostKey.public})
		must(t, err)
		n.installFile(t, "/etc/cloud/cloud.cfg.d/91-host-key.cfg", fmt.Sprintf("ssh_keys: %s\n", keys))
	}
}

// plugInClone gives a booting clone the NICs of its VM, down and with no address, and its line to the hypervisor.
func (n *Node) plugInClone(t T, pid int) {
	t.Helper()
	must(t, n.lab.VCenter.UpdateVM(n.Path, func(vm *vcsim.VM) { vm.NoTools = true })) // until this boot's first report
	vm, _ := n.lab.VCenter.VM(n.Path)
	var commands []string
	for i, nic := range vm.NICs {
		if nic.Network == "" {
			continue
		}
		link := fmt.Sprintf("c%d-%d", n.clone.serial, i)
		n.links = append(n.links, link)
		commands = append(commands, fmt.Sprintf("link add %s type veth peer name eth%d address %s netns %d", link, i, vm.MAC(i), pid))
		if bridge := slices.Index(nicNetworks, nic.Network); bridge >= 0 && !nic.Unplugged {
			commands = append(commands, fmt.Sprintf("link set %s master br%d up", link, bridge))
		}
	}
	n.lab.ipOnHub(t, commands...)
	n.clone.routed = false
	n.serveBackdoor(t, pid)
}

// adoptAddress does for a clone, once its guest has an address in NodeSubnet, what other nodes have from the start.
func (n *Node) adoptAddress(t T, number int) {
	t.Helper()
	l := n.lab
	l.mutex.Lock()
	n.number, n.IP = number, address(NodeSubnet, number).String()
	l.mutex.Unlock()

	pid, err := n.pid()
	must(t, err)
	ip(t, pid, podRoutes(number)...)
	n.clone.routed = true
	if !runsUpstream() { // there, Flannel is the pod network
		n.InstallCNI(t)
	}
	l.ipOnHub(t, "neighbour flush to "+n.IP) // an earlier VM may have had it
	l.SetDNS(t, n.Name, n.IP)
	if n.Name == l.firstControlPlane() && !l.resolves(EndpointName) {
		l.SetDNS(t, EndpointName, n.IP)
	}
}

// firstControlPlane goes by name, since clones start side by side.
func (l *Lab) firstControlPlane() (name string) {
	for _, vm := range l.VCenter.VMs() {
		other := path.Base(vm.Path)
		if path.Dir(vm.Path) == Folder && strings.HasPrefix(other, "cp-") && (name == "" || other < name) {
			name = other
		}
	}
	return name
}

// releaseNames takes a destroyed clone out of DNS. If it had the endpoint, the next control plane gets that.
func (n *Node) releaseNames(t T) {
	t.Helper()
	l := n.lab
	l.mutex.Lock()
	hadEndpoint := l.hosts[EndpointName].String() == n.IP
	delete(l.hosts, n.Name)
	if hadEndpoint {
		delete(l.hosts, EndpointName)
	}
	l.mutex.Unlock()
	l.publishHosts(t)

	nodes := l.Nodes()
	next := slices.IndexFunc(nodes, func(other *Node) bool { return strings.HasPrefix(other.Name, "cp-") && other.IP != "" })
	if hadEndpoint && next >= 0 {
		l.SetDNS(t, EndpointName, nodes[next].IP)
	}
}

// waitForCloudInit returns once its last stage has ended.
func (n *Node) waitForCloudInit(t T) {
	t.Helper()
	Eventually(t, "cloud-init has ended on "+n.Name, func() error {
		if !n.Exists(t, "/run/cloud-init/result.json") {
			return errors.New("it has written no result")
		}
		return nil
	})
}
