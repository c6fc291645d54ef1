//go:build realbin && linux

package remote_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// marked is the node as vCenter shows it if this tool has made its VM.
func (n *node) marked(hostKey string) bootstrap.Node {
	const instanceUUID = "50010203-0405-0607-0809-0a0b0c0d0e0f"
	made := n.Node
	made.VM = &bootstrap.VM{InstanceUUID: instanceUUID, Mark: &bootstrap.Mark{Version: 1, InstanceUUID: instanceUUID, HostKey: hostKey}}
	return made
}

func neverAsked(t *testing.T) func(string, bool) (string, error) {
	return func(question string, _ bool) (string, error) {
		t.Errorf("it asks %q", question)
		return "y", nil
	}
}

func TestAMarkedKeyIsTrustedWhateverTheUserKnows(t *testing.T) {
	s := newSite(t)
	must(t, exec.Command("ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", s.dir+"/ecdsa").Run())
	n := s.boot("cp-1", "HostKey "+s.dir+"/ecdsa")
	s.configure("Port %d\nHostKeyAlgorithms ecdsa-sha2-nistp256\nUpdateHostKeys yes", n.port)
	s.know("127.0.0.1", n, s.userKey) // that of the VM which had the address before
	known := read(t, s.dir+"/known_hosts")

	_, err := s.fleet(neverAsked(t)).Open(t.Context(), n.marked(n.hostKey))
	must(t, err)
	if got := read(t, s.dir+"/known_hosts"); got != known {
		t.Errorf("known_hosts has become %q", got)
	}
}

func TestNoSettingOfTheUsersTrustsAnotherKeyThanTheMarked(t *testing.T) {
	s := newSite(t)
	n := s.boot("cp-1")
	write(t, s.dir+"/known_hosts", "* "+n.hostKey+"\n")
	for _, setting := range []string{
		"StrictHostKeyChecking no", "HostKeyAlias other", "GlobalKnownHostsFile DIR/known_hosts", "KnownHostsCommand /bin/cat DIR/known_hosts",
	} {
		s.configure("Port %d\n%s", n.port, strings.ReplaceAll(setting, "DIR", s.dir))
		_, err := s.fleet(neverAsked(t)).Open(t.Context(), n.marked(s.userKey))
		expectFinding(t, err, "host-key-changed", fingerprint(t, n.hostKey), "`kubeadm-vsphere replace cp-1`", "has made new keys")
	}
	if strings.Contains(read(t, n.dir+"/log"), "publickey") {
		t.Error("a login was offered")
	}
}

func TestAMarkWithoutAUsableKeyLeadsToNoConnection(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	log := read(t, n.dir+"/log")
	off := n.marked("")
	off.IPs = nil
	for _, unfinished := range []bootstrap.Node{n.marked(""), off} {
		_, err := s.fleet(neverAsked(t)).Open(t.Context(), unfinished)
		expectFinding(t, err, "host-key-unknown", "`kubeadm-vsphere up`")
	}
	_, err := s.fleet(neverAsked(t)).Open(t.Context(), n.marked(s.userKey+"\n* "+n.hostKey))
	expectFinding(t, err, "host-key-unknown", "damaged")
	if got := read(t, n.dir+"/log"); got != log {
		t.Errorf("sshd has seen a connection:\n%s", got)
	}
}

func TestACopiedOrForeignMarkVouchesForNothing(t *testing.T) {
	s := newSite(t)
	n := s.boot("cp-1")
	s.configure("Port %d", n.port)
	clone, foreign := n.marked(n.hostKey), n.marked(n.hostKey)
	clone.VM.InstanceUUID, foreign.VM.Mark.Cluster = "50010203-0405-0607-0809-0a0b0c0d0eff", "another"
	for _, node := range []bootstrap.Node{clone, foreign} {
		_, err := s.fleet(nil).Open(t.Context(), node)
		expectFinding(t, err, "host-key-unknown", "nobody to ask")
	}
}

func TestAJumpHostFollowsTheUsersKnownHostsOnTheWayToAMarkedVM(t *testing.T) {
	s := newSite(t)
	jump, n := s.boot("jump"), s.boot("cp-1")
	s.configure("Host jump\nHostName 127.0.0.1\nPort %d\nHost cp-1\nPort %d\nProxyJump jump", jump.port, n.port)
	open := func(key string) error {
		_, err := s.fleet(neverAsked(t)).Open(t.Context(), n.marked(key))
		return err
	}
	expectFinding(t, open(n.hostKey), "host-unreachable", "the jump host's key")
	s.know("127.0.0.1", jump, jump.hostKey)
	must(t, open(n.hostKey))
	expectFinding(t, open(jump.hostKey), "host-key-changed", fingerprint(t, n.hostKey))
}

func TestAGuestThatHasNoEd25519KeyAnyMoreHasChanged(t *testing.T) {
	s := newSite(t)
	must(t, exec.Command("ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", s.dir+"/ecdsa").Run())
	jump, n := s.boot("jump"), s.boot("cp-1", "HostKey "+s.dir+"/ecdsa", "HostKeyAlgorithms ecdsa-sha2-nistp256")
	s.know("127.0.0.1", jump, jump.hostKey)
	for _, via := range []string{"none", "jump"} {
		s.configure("Host jump\nHostName 127.0.0.1\nPort %d\nHost cp-1\nPort %d\nProxyJump %s", jump.port, n.port, via)
		_, err := s.fleet(neverAsked(t)).Open(t.Context(), n.marked(n.hostKey))
		expectFinding(t, err, "host-key-changed", "replace cp-1")
	}
}

func TestForgetDropsAFailureAndAConnection(t *testing.T) {
	s := newSite(t)
	old, successor := s.boot("cp-1"), s.boot("cp-1")
	s.configure("Port %d", old.port)
	fleet := s.fleet(neverAsked(t))
	fleet.Forget("cp-1") // it has nothing of it yet
	for _, key := range []string{"", old.hostKey} {
		_, err := fleet.Open(t.Context(), old.marked(key))
		expectFinding(t, err, "host-key-unknown")
	}
	fleet.Forget("cp-1")
	_, err := fleet.Open(t.Context(), old.marked(old.hostKey))
	must(t, err)

	fleet.Forget("cp-1")
	eventually(t, "the old VM's connection has ended", func() bool {
		return strings.Contains(read(t, old.dir+"/log"), "Disconnected from user")
	})
	s.configure("Port %d", successor.port)
	write(t, successor.dir+"/lib/name", "successor")
	machine, err := fleet.Open(t.Context(), successor.marked(successor.hostKey))
	must(t, err)
	if got, err := machine.ReadFile(t.Context(), "/var/lib/name"); string(got) != "successor" {
		t.Errorf("it reads %q, %v, and so has not reached the new VM", got, err)
	}
}
