package lab

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"
)

// NodeSpec describes a node to BootSpec. Only Name is required.
type NodeSpec struct {
	// Name is that of the VM, the host and the Node. ClusterYAML makes cp-* control planes and w-* workers.
	Name string
	// Version is that of kubeadm, the kubelet and kubectl. The default is the newest.
	Version string
	// Folder is the VM's. The default is the cluster's.
	Folder string
	// Zone is ZoneA or ZoneB. By default, nodes take turns.
	Zone string
	// GuestHostName is what VMware Tools reports. The default is Name.
	GuestHostName string
	// NoCNI leaves out the pod network until InstallCNI.
	NoCNI bool
	// NoNamesakes leaves out the two VMs of the same name, in another folder and in another datacenter.
	NoNamesakes bool
	// Bare leaves out containerd, Kubernetes and kubeadm-vsphere, and turns forwarding off. Such a node has no Version:
	// it installs from PackageRepository, as Prepare does. The workstation reaches it with `ssh NAME`.
	Bare bool
}

// Node is a machine and its VM in the simulated vCenter.
type Node struct {
	*Machine
	VM
	// IP is on the second NIC, and is the address that the Node should have. StorageIP is on the first.
	// A clone has each once its guest has reported one in that subnet.
	IP, StorageIP string
	// Zone is the tag on the VM's compute cluster.
	Zone string
	// Namesakes report the same host name: the first from another folder, the second from another datacenter.
	Namesakes []VM

	lab     *Lab
	number  int
	spec    NodeSpec
	hostKey sshKey
	// clone is nil unless the node was made from a template.
	clone *clone

	// power is held while the machine is switched on or off, which a scenario and vCenter's clients both do.
	power sync.Mutex
	// links names the hub's ends of its NICs.
	links []string
}

// Boot adds a VM to the cluster's folder and starts it, with the Kubernetes packages of a version installed.
func (l *Lab) Boot(t T, name, version string) *Node {
	t.Helper()
	return l.BootSpec(t, NodeSpec{Name: name, Version: version})
}

// BootSpec is Boot with more to say.
func (l *Lab) BootSpec(t T, spec NodeSpec) *Node {
	t.Helper()
	n := l.addNode(t, spec)
	n.Zone = cmp.Or(spec.Zone, []string{ZoneA, ZoneB}[(n.number-firstNumber)%2])
	n.VM = l.addVM(t, cmp.Or(spec.Folder, Folder)+"/"+spec.Name, spec.GuestHostName, n.Zone, n.number)
	if !spec.NoNamesakes {
		n.Namesakes = l.namesakes(t, spec.Name, n.number)
	}

	n.installOS(t)
	n.start(t)

	l.SetDNS(t, n.Name, n.IP)
	if strings.HasPrefix(n.Name, "cp-") && !l.resolves(EndpointName) {
		l.SetDNS(t, EndpointName, n.IP)
	}
	return n
}

func (l *Lab) addNode(t T, spec NodeSpec) *Node {
	t.Helper()
	return l.register(t, spec, func(n *Node) {
		n.number = firstNumber + l.numbered
		n.IP, n.StorageIP = address(NodeSubnet, n.number).String(), address(StorageSubnet, n.number).String()
		l.numbered++
		if n.number > lastNumber || l.hasTemplates && n.number >= firstCloneNumber {
			t.Fatalf("cannot add %s: the lab is out of addresses", spec.Name)
		}
	})
}

// register adds a node, once complete has filled it in under the lab's mutex.
func (l *Lab) register(t T, spec NodeSpec, complete func(*Node)) *Node {
	t.Helper()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if _, taken := l.nodes[spec.Name]; taken {
		t.Fatalf("the lab has a node %s already", spec.Name)
	}
	n := &Node{Machine: l.newMachine(t, spec.Name), lab: l, spec: spec}
	complete(n)
	l.nodes[spec.Name] = n
	return n
}

// switchOn starts systemd, and waits for nothing.
func (n *Node) switchOn(t T) {
	t.Helper()
	n.power.Lock()
	defer n.power.Unlock()
	spec := bootSpec{Init: []string{"/lib/systemd/systemd"}, Forward: !n.spec.Bare, Firmware: firmware(uuid.MustParse(n.UUID))}
	n.boot(t, spec, func(pid int) {
		if n.clone != nil {
			n.plugInClone(t, pid)
		} else {
			n.links = n.lab.plugIn(t, pid, n.number)
		}
	})
}

func (n *Node) start(t T) {
	t.Helper()
	n.switchOn(t)
	units := []string{"multi-user.target"}
	if !n.spec.Bare {
		units = append(units, "containerd")
	}
	Eventually(t, n.Name+" has booted", func() error {
		state := n.Try(t, slices.Concat([]string{"systemctl", "is-active"}, units)...)
		if state.Stdout != strings.Repeat("active\n", len(units)) {
			return errors.New(state.String())
		}
		return nil
	})
	if n.spec.Bare {
		n.waitForSSH(t)
	}
}

// firmware is the SMBIOS data of a VM: the serial number spells the BIOS UUID out,
// and the product UUID has the bytes of its first three groups reversed.
func firmware(bios uuid.UUID) map[string]string {
	swapped := bios
	slices.Reverse(swapped[0:4])
	slices.Reverse(swapped[4:6])
	slices.Reverse(swapped[6:8])
	return map[string]string{
		"sys_vendor":     "VMware, Inc.",
		"product_name":   "VMware20,1",
		"product_serial": fmt.Sprintf("VMware-% x-% x", bios[:8], bios[8:]),
		"product_uuid":   swapped.String(),
	}
}

var kubernetesPackages = []string{"kubeadm", "kubelet", "kubectl"}

// Use links a version of the named programs, or of kubeadm, the kubelet and kubectl, on a node that is not bare. It restarts nothing.
// On the node itself, `lab-install PROGRAM VERSION` does the same.
func (n *Node) Use(t T, version string, programs ...string) {
	t.Helper()
	if len(programs) == 0 {
		programs = kubernetesPackages
	}
	for _, program := range programs {
		n.Run(t, "lab-install", program, version)
	}
}

const cniFile = "/etc/cni/net.d/10-lab.conflist"

// InstallCNI gives a node that was booted with NoCNI its pod network.
func (n *Node) InstallCNI(t T) {
	t.Helper()
	n.WriteFile(t, cniFile, n.cniConfig())
}

func (n *Node) cniConfig() string {
	return fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "lab", "plugins": [{
		"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
		"ipam": {"type": "host-local", "subnet": %q, "dataDir": "/run/cni-ipam"}}]}`, podSubnet(n.number))
}

// PowerOff cuts the node's power. vCenter then reports the VM off, with no guest data.
func (n *Node) PowerOff(t T) {
	t.Helper()
	n.Crash(t)
	must(t, n.lab.VCenter.PowerOff(n.Path))
}

// Crash stops the machine dead while vCenter goes on reporting a running VM.
func (n *Node) Crash(t T) {
	t.Helper()
	n.power.Lock()
	defer n.power.Unlock()
	if !n.running() {
		return
	}
	n.lab.unplug(t, n.links)
	n.links = nil
	must(t, n.halt())
	if n.clone != nil {
		must(t, n.clone.backdoor.Close())
	}
}

// PowerOn boots the node again from its disk.
func (n *Node) PowerOn(t T) {
	t.Helper()
	must(t, n.lab.VCenter.PowerOn(n.Path))
	n.start(t)
}

// Destroy powers the node off and deletes its VM, with any disk still attached. Its name is free again.
func (n *Node) Destroy(t T) {
	t.Helper()
	n.Crash(t)
	must(t, n.lab.VCenter.DeleteVM(n.Path))
	n.forget(t)
}

// forget frees the name of a node whose VM is gone.
func (n *Node) forget(t T) {
	t.Helper()
	n.lab.mutex.Lock()
	current := n.lab.nodes[n.Name] == n
	if current {
		delete(n.lab.nodes, n.Name)
	}
	n.lab.mutex.Unlock()
	if current && n.clone != nil {
		n.releaseNames(t)
	}
}
