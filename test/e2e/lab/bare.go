package lab

import (
	"encoding/json"
	"os"
	"strings"
)

// bareServices is what a lab adds when it gets its first bare node.
type bareServices struct {
	userKey        sshKey
	mirrorCertsPEM string
}

func (l *Lab) startBareServices(t T) bareServices {
	t.Helper()
	l.bareMutex.Lock()
	defer l.bareMutex.Unlock()
	if l.bare == nil {
		l.servePackages(t)
		l.bare = &bareServices{userKey: l.Workstation.newSSHKey(t, userKey), mirrorCertsPEM: l.serveMirror(t)}
	}
	return *l.bare
}

// installBare makes the disk of a VM that has never heard of Kubernetes:
// from a template's, or by taking packages out of the common one.
func (n *Node) installBare(t T) {
	t.Helper()
	services := n.lab.startBareServices(t)
	n.installTree(t, "barefs")
	n.installFile(t, "/usr/lib/lab/mounts", containerMounts(t))
	must(t, os.Remove(n.diskPath(t, productPath)))
	if n.clone != nil {
		n.installTemplate(t)
	}

	// The rest needs commands on the machine, and must be done before systemd starts anything.
	n.boot(t, bootSpec{Init: []string{"/usr/bin/sleep", "infinity"}}, func(int) {})
	n.useLabDebian(t)
	n.useMirror(t, services.mirrorCertsPEM)
	if n.clone == nil {
		n.Run(t, "dpkg", "--purge", "containerd", "runc", "containernetworking-plugins", "conntrack", "ethtool")
		n.setUpSSH(t, services.userKey)
	}
	must(t, n.halt())
}

// containerMounts lists, for a bare node's wrapper of runc, the bind mounts that other nodes' containerd gives every container.
func containerMounts(t T) string {
	t.Helper()
	content, err := disks.ReadFile("nodefs/etc/containerd/base-spec.json")
	must(t, err)
	var spec struct {
		Mounts []struct {
			Destination string   `json:"destination"`
			Type        string   `json:"type"`
			Source      string   `json:"source"`
			Options     []string `json:"options"`
		}
	}
	must(t, json.Unmarshal(content, &spec))
	var binds []string
	for _, mount := range spec.Mounts {
		if mount.Type == "bind" {
			encoded, err := json.Marshal(mount)
			must(t, err)
			binds = append(binds, string(encoded))
		}
	}
	return strings.Join(binds, ",")
}

// Wipe boots a bare node again with a new disk. It keeps its VM, its addresses and its SSH host key.
func (n *Node) Wipe(t T) {
	t.Helper()
	if !n.spec.Bare {
		t.Fatalf("%s was not booted as a bare node", n.Name)
	}
	n.PowerOff(t)
	must(t, os.RemoveAll(n.dir))
	n.installBase(t)
	n.installOS(t)
	n.PowerOn(t)
}
