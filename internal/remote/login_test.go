//go:build realbin && linux

package remote_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

func fingerprint(t *testing.T, key string) string {
	blob, err := base64.StdEncoding.DecodeString(strings.Fields(key)[1])
	must(t, err)
	sum := sha256.Sum256(blob)
	return "SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:])
}

func answering(answer string, questions *[]string) func(string, bool) (string, error) {
	return func(question string, _ bool) (string, error) {
		*questions = append(*questions, question)
		return answer, nil
	}
}

func TestTheUsersConfigurationAppliesByNameOrByAddress(t *testing.T) {
	s := newSite(t)
	n := s.boot("cp-1")
	for name, c := range map[string]struct{ config, knownAs string }{
		"a section for the address":  {"Host 127.0.0.*\nPort PORT\nUser ops\nHost *\nUser nobody", "127.0.0.1"},
		"a section for the name":     {"Host cp-*\nPort PORT\nUser ops\nHost *\nUser nobody", "127.0.0.1"},
		"one for each":               {"Host cp-1\nConnectTimeout 9\nHost 127.0.0.1\nPort PORT", "127.0.0.1"},
		"a key known by name alone":  {"Port PORT", "cp-1"},
		"another address for it":     {"Host cp-1\nHostName localhost\nAddressFamily inet\nPort PORT", "localhost"},
		"a domain for every name":    {"Port PORT\nHostName %%h.invalid", "127.0.0.1"},
		"settings for a person only": {"Port PORT\nRequestTTY force\nRemoteCommand tmux\nLogLevel QUIET\nControlPersist 1h", "127.0.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			must(t, os.RemoveAll(s.dir+"/known_hosts"))
			s.configure(strings.ReplaceAll(c.config, "PORT", "%d"), n.port)
			s.know(c.knownAs, n, n.hostKey)
			before := n.commands()
			_, err := s.fleet(nil).Open(t.Context(), n.Node)
			must(t, err)
			if got := n.commands() - before; got != 1 {
				t.Errorf("opening took %d commands, want 1", got)
			}
		})
	}
}

func TestTheKeysOfClusterYAMLWin(t *testing.T) {
	s := newSite(t)
	n := s.boot("cp-1")
	s.configure("User nobody\nPort 1")
	s.know("127.0.0.1", n, n.hostKey)
	s.cluster.SSH = bootstrap.SSH{User: "ops", Port: int(n.port), IdentityFile: "my keys/100%h", ConfigFile: "ssh_config"}
	_, err := s.fleet(nil).Open(t.Context(), n.Node)
	expectFinding(t, err, "host-unreachable", "ssh.identityFile", s.dir+"/my keys/100%h")

	must(t, os.Mkdir(s.dir+"/my keys", 0o700))
	must(t, os.Rename(s.dir+"/id", s.dir+"/my keys/100%h"))
	s.open(n)
}

func TestAnUnknownKeyIsShownAndAskedAbout(t *testing.T) {
	s := newSite(t)
	n := s.boot("cp-1")
	s.configure("Port %d\nStrictHostKeyChecking no\nHashKnownHosts yes", n.port)
	const earlier = "# a last line without its end"
	write(t, s.dir+"/known_hosts", earlier)

	_, err := s.fleet(nil).Open(t.Context(), n.Node)
	expectFinding(t, err, "host-key-unknown", fingerprint(t, n.hostKey), "nobody to ask", s.dir+"/known_hosts")

	var questions []string
	stopped := s.fleet(answering("y", &questions))
	stopped.StopAsking()
	_, err = stopped.Open(t.Context(), n.Node)
	expectFinding(t, err, "host-key-unknown", "nobody to ask")

	declining := s.fleet(answering("", &questions))
	for range 2 {
		_, err = declining.Open(t.Context(), n.Node)
		expectFinding(t, err, "host-key-unknown", "not accepted")
	}
	if len(questions) != 1 || !strings.Contains(questions[0], fingerprint(t, n.hostKey)+" (ED25519)") {
		t.Errorf("the questions are %q, want one with the fingerprint", questions)
	}
	if read(t, s.dir+"/known_hosts") != earlier || strings.Contains(read(t, n.dir+"/log"), "publickey") {
		t.Errorf("without a yes, the key was stored or a login was offered")
	}

	_, err = s.fleet(answering("y", &questions)).Open(t.Context(), n.Node)
	must(t, err)
	if known := read(t, s.dir+"/known_hosts"); !strings.HasPrefix(known, earlier+"\n|1|") || !strings.HasSuffix(known, n.hostKey+"\n") {
		t.Errorf("known_hosts holds %q, want the key under a hashed name", known)
	}
	s.open(n)
}

func TestKeysAreKeptEvenIfTheConfigurationThrowsThemAway(t *testing.T) {
	s := newSite(t)
	n := s.boot("cp-1")
	s.configure("Port %d\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nNoHostAuthenticationForLocalhost yes", n.port)
	var questions []string
	_, err := s.fleet(answering("yes", &questions)).Open(t.Context(), n.Node)
	must(t, err)
	if want := fmt.Sprintf("[127.0.0.1]:%d %s\n", n.port, n.hostKey); read(t, s.dir+"/.ssh/known_hosts") != want || len(questions) != 1 {
		t.Errorf("after the questions %q, ~/.ssh/known_hosts is not %q", questions, want)
	}
	s.open(n)
}

func TestAChangedKeyStopsTheNode(t *testing.T) {
	s := newSite(t)
	n := s.boot("cp-1")
	s.configure("Port %d\nStrictHostKeyChecking no\nLogLevel QUIET", n.port)
	for _, host := range []string{"127.0.0.1", "cp-1"} {
		must(t, os.RemoveAll(s.dir+"/known_hosts"))
		s.know(host, n, s.userKey)
		var questions []string
		_, err := s.fleet(answering("y", &questions)).Open(t.Context(), n.Node)
		expectFinding(t, err, "host-key-changed", fingerprint(t, n.hostKey),
			fmt.Sprintf("ssh-keygen -R '[%s]:%d' -f %s/known_hosts", host, n.port, s.dir))
		if len(questions) > 0 || n.commands() > 0 {
			t.Errorf("it asked %q, and ran %d commands", questions, n.commands())
		}
	}
}

func TestThroughAJumpHostOneQuestionAtATime(t *testing.T) {
	s := newSite(t)
	jump, first, second := s.boot("jump"), s.boot("cp-1"), s.boot("w-1")
	s.configure("Host jump\nHostName 127.0.0.1\nPort %d\nHost cp-1\nPort %d\nHost w-1\nPort %d\nHost cp-1 w-1\nProxyJump jump",
		jump.port, first.port, second.port)
	var asking, asked atomic.Int32
	ask := func(string, bool) (string, error) {
		if asking.Add(1) > 1 {
			t.Error("two questions at once")
		}
		defer asking.Add(-1)
		time.Sleep(500 * time.Millisecond) // a person reads it
		asked.Add(1)
		return "y", nil
	}
	_, err := s.fleet(ask).Open(t.Context(), first.Node)
	expectFinding(t, err, "host-unreachable", "the jump host's key")

	s.know("127.0.0.1", jump, jump.hostKey)
	fleet := s.fleet(ask)
	var opening sync.WaitGroup
	for _, n := range []*node{first, second, first} {
		opening.Go(func() {
			if _, err := fleet.Open(t.Context(), n.Node); err != nil {
				t.Error(err)
			}
		})
	}
	opening.Wait()
	// Each node takes three connections: the refused one, one for its key, and the login.
	if logins := strings.Count(read(t, jump.dir+"/log"), "Accepted publickey"); asked.Load() != 2 || logins != 6 {
		t.Errorf("%d questions and %d logins on the jump host, want 2 and 6", asked.Load(), logins)
	}
}

func TestOnlyThePlannedVMIsOpened(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	for _, c := range []struct{ uuid, serial, refusal string }{
		{uuid: "03020142-0504-0706-0809-0A0B0C0D0E0F"},
		{serial: "VMware-42 01 02 03 04 05 06 07-08 09 0a 0b 0c 0d 0e 0f"},
		{uuid: "42010203-0405-0607-0809-0a0b0c0d0eff", refusal: "has the UUID 42010203-0405-0607-0809-0a0b0c0d0eff"},
		{refusal: "has no SMBIOS UUID"},
	} {
		write(t, n.dir+"/class/dmi/id/product_uuid", c.uuid+"\n")
		write(t, n.dir+"/class/dmi/id/product_serial", c.serial+"\n")
		_, err := s.fleet(nil).Open(t.Context(), n.Node)
		if c.refusal == "" {
			must(t, err)
		} else {
			expectFinding(t, err, "host-wrong-vm", vmUUID, c.refusal)
		}
	}
}

func TestAFailedLoginNamesItsCause(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	expect := func(texts ...string) {
		t.Helper()
		_, err := s.fleet(nil).Open(t.Context(), n.Node)
		expectFinding(t, err, "host-unreachable", texts...)
	}
	write(t, n.dir+"/bin/sudo", "#!/bin/sh\necho 'sudo: a password is required' >&2; exit 1\n")
	expect("gives no root", "a password is required", "ops ALL=(root) NOPASSWD: ALL")
	write(t, n.dir+"/bin/sudo", "#!/bin/sh\nshift; exec \"$@\"\n")
	expect("gives no root")
	write(t, n.dir+"/authorized_keys", "")
	expect("ops@127.0.0.1: Permission denied", "ssh.identityFile")
	s.configure("Port %d", testport.Reserve(t).Port())
	expect("Connection refused")
	s.configure("Nonsense yes")
	expect("cannot read its configuration", "nonsense")
	t.Setenv("PATH", t.TempDir())
	expect("install OpenSSH's client")
}

func TestNoVCenterLoginReachesSSH(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	s.configure("Port %d\nSendEnv *", n.port)
	for _, name := range []string{"VSPHERE_PASSWORD", "GOVC_PASSWORD", "GOVC_URL", "KUBEADM_VSPHERE_TOKEN"} {
		t.Setenv(name, "hunter2")
	}
	t.Setenv("HARMLESS", "passed")
	s.open(n)
	if got := read(t, n.dir+"/environment"); strings.Contains(got, "hunter2") || !strings.Contains(got, "HARMLESS=passed") {
		t.Error("the node got a secret, or not even the harmless variable")
	}
}
