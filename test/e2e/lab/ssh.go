package lab

import (
	"errors"
	"fmt"
	"path"
	"time"
)

const (
	userKey = "/root/.ssh/id_ed25519"
	hostKey = "/etc/ssh/ssh_host_ed25519_key"
)

// sshKey is the content of a key's two files.
type sshKey struct{ private, public string }

// newSSHKey has ssh-keygen write a key, in place of any that is there.
func (m *Machine) newSSHKey(t T, file string) sshKey {
	t.Helper()
	m.Sh(t, fmt.Sprintf("mkdir -p %s; rm -f %[2]s; ssh-keygen -q -t ed25519 -N '' -C '' -f %[2]s", path.Dir(file), file))
	return sshKey{private: m.ReadFile(t, file), public: m.ReadFile(t, file+".pub")}
}

// setUpSSH lets the workstation in as root. The first time, it makes the node's host key and tells the workstation.
func (n *Node) setUpSSH(t T, authorized sshKey) {
	t.Helper()
	n.Sh(t, "rm /etc/ssh/ssh_host_*") // those of the root file system, which all machines share
	if n.hostKey == (sshKey{}) {
		n.hostKey = n.newSSHKey(t, hostKey)
		entry := fmt.Sprintf("%s,%s,%s %s", n.Name, n.IP, n.StorageIP, n.hostKey.public)
		n.lab.Workstation.Pipe(t, entry, "sh", "-c", "cat >>.ssh/known_hosts")
	} else {
		n.WriteFile(t, hostKey, n.hostKey.private)
		n.WriteFile(t, hostKey+".pub", n.hostKey.public)
	}
	n.WriteFile(t, ".ssh/authorized_keys", authorized.public)
	n.Run(t, "chmod", "go=", hostKey, ".ssh", ".ssh/authorized_keys")
}

// waitForSSH returns once a bare node lets the workstation in under a known host key, or a clone's guest has had its chance to publish one.
func (n *Node) waitForSSH(t T) {
	t.Helper()
	if n.clone != nil {
		n.waitForCloudInit(t)
		return
	}
	Within(t, 2*time.Minute, "SSH answers on "+n.Name, func() error {
		answer := n.lab.Workstation.Try(t, "ssh", "-F", "none",
			"-o", "StrictHostKeyChecking=yes", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", n.IP, "true")
		if answer.ExitCode != 0 {
			return errors.New(answer.String())
		}
		return nil
	})
}
