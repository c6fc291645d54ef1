//go:build realbin && linux

package remote_test

import (
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
)

// startAgent runs a real ssh-agent that holds those keys.
func startAgent(t *testing.T, socket string, keys ...string) {
	agent := exec.CommandContext(t.Context(), "ssh-agent", "-D", "-a", socket)
	must(t, agent.Start())
	t.Cleanup(func() { _ = agent.Wait() })
	add := func() bool {
		cmd := exec.Command("ssh-add", keys...)
		cmd.Env = append(os.Environ(), "SSH_AUTH_SOCK="+socket)
		return cmd.Run() == nil
	}
	eventually(t, "the agent has the keys", add)
}

func TestANewVMGetsTheKeyThatSSHWillOffer(t *testing.T) {
	s := newSite(t)
	t.Chdir(s.dir)
	keys := map[string]string{"id": s.userKey}
	for _, name := range []string{"cp-1 key", "100%h", "bare", "locked", "first", "second"} {
		keys[name] = newKey(t, name)
	}
	startAgent(t, "agent", "first", "second")
	for _, name := range []string{"locked", "second"} {
		must(t, exec.Command("ssh-keygen", "-p", "-N", "a passphrase", "-f", name).Run())
	}
	must(t, os.Remove("bare.pub"))

	for name, c := range map[string]struct{ config, identityFile, agent, want string }{
		"the first file that exists":       {config: "IdentityFile DIR/missing\nIdentityFile DIR/id", agent: "agent", want: "id"},
		"a path with a token and a space":  {config: `IdentityFile "DIR/%n key"`, want: "cp-1 key"},
		"ssh.identityFile before all else": {config: "IdentityFile DIR/id", identityFile: "100%h", agent: "agent", want: "100%h"},
		"also while it is locked":          {config: "IdentityFile DIR/id", identityFile: "locked", agent: "agent", want: "locked"},
		"a key without its .pub":           {identityFile: "bare", want: "bare"},
		"an open key before a locked one":  {config: "IdentityFile DIR/locked\nIdentityFile DIR/id", want: "id"},
		"the agent before a locked key":    {config: "IdentityFile DIR/locked", agent: "agent", want: "first"},
		"a locked key that the agent has":  {config: "IdentityFile DIR/second", agent: "agent", want: "second"},
		"a .pub that picks from the agent": {identityFile: "second.pub", agent: "agent", want: "second"},
		"IdentityAgent":                    {config: "IdentityFile DIR/missing\nIdentityAgent agent", want: "first"},
		"no key":                           {config: "IdentityFile DIR/missing"},
		"an agent that is turned off":      {config: "IdentityFile DIR/missing\nIdentityAgent none", agent: "agent"},
		"an agent that may not be used":    {config: "IdentityFile DIR/missing\nIdentitiesOnly yes", agent: "agent"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("SSH_AUTH_SOCK", c.agent)
			write(t, "ssh_config", "Host cp-1\nUser ops\n"+strings.ReplaceAll(c.config, "DIR", s.dir))
			s.cluster.SSH.IdentityFile = c.identityFile
			login, err := remote.LoginFor(t.Context(), s.cluster, "cp-1", netip.Addr{})
			if c.want == "" {
				if err == nil || !strings.Contains(err.Error(), s.dir+"/missing") || !strings.Contains(diag.Fix(err), "ssh-keygen -t ed25519") {
					t.Fatalf("got %v, %v, want an error with the file and how to make a key", login, err)
				}
				return
			}
			if want := (guestinfo.Login{User: "ops", Port: 22, PublicKey: keys[c.want]}); err != nil || login != want {
				t.Errorf("got %v, %v, want %v", login, err, want)
			}
		})
	}
}

func TestANewVMGetsTheUserOfItsNameOrAddress(t *testing.T) {
	s := newSite(t)
	s.configure("Host w-*\nUser worker\nHost 127.0.0.2\nUser root\nPort 2222\nHost odd\nUser me@example.com")
	for _, c := range []struct {
		name, address, user string
		port                int
	}{{"cp-1", "", "ops", 22}, {"w-1", "", "worker", 22}, {"w-1", "127.0.0.3", "worker", 22}, {"cp-1", "127.0.0.2", "root", 2222}} {
		address, _ := netip.ParseAddr(c.address)
		login, err := remote.LoginFor(t.Context(), s.cluster, c.name, address)
		if err != nil || login.User != c.user || login.Port != c.port {
			t.Errorf("%v gets %v, %v", c, login, err)
		}
	}
	if _, err := remote.LoginFor(t.Context(), s.cluster, "odd", netip.Addr{}); !strings.Contains(diag.Fix(err), "ssh.user") {
		t.Errorf("a user that no guest can make gives %v", err)
	}
}
