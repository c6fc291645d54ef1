package remote

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh/agent"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
)

const agentLimit = 10 * time.Second

// LoginFor returns the user and a public key with which ssh will log in to a VM that is yet to be made.
// It makes no connection to it. address is not valid with DHCP.
func LoginFor(ctx context.Context, cluster *bootstrap.Cluster, name string, address netip.Addr) (guestinfo.Login, error) {
	r, err := NewFleet(cluster, nil).route(ctx, name, address)
	if err != nil {
		return guestinfo.Login{}, err
	}
	files := strings.Split(r.settings["identityfile"], "\n")
	if cluster.SSH.IdentityFile != "" {
		files = files[:1] // those of the user's configuration follow it
	}
	key, err := r.publicKey(ctx, files)
	if err != nil {
		return guestinfo.Login{}, err
	}
	if key == "" {
		return guestinfo.Login{}, diag.WithFix(
			fmt.Errorf("no public SSH key is found for the new VM %s: ssh would use %s", name, strings.Join(files, ", ")),
			"make a key with `ssh-keygen -t ed25519`, add one to your SSH agent, "+
				"or set ssh.identityFile in cluster.yaml to a private key that has its .pub file beside it")
	}
	port, _ := strconv.Atoi(r.settings["port"]) // ssh has checked it
	login := guestinfo.Login{User: r.settings["user"], Port: port, PublicKey: key}
	return login, login.Validate()
}

// publicKey prefers a key that ssh can use now, since it will ask for no passphrase. It returns nothing if there is none at all.
func (r *route) publicKey(ctx context.Context, identityFiles []string) (string, error) {
	inAgent := agentKeys(ctx, r.agentSocket())
	var locked string
	for _, file := range identityFiles {
		path, err := r.expand(ctx, file)
		if err != nil {
			return "", err
		}
		// IdentityFile may also name the public half of a key in the agent.
		text, _ := os.ReadFile(strings.TrimSuffix(path, ".pub") + ".pub")
		beside, _ := guestinfo.ParsePublicKey(string(text))
		if slices.Contains(inAgent, beside) {
			return beside, nil
		}
		if _, err := os.Stat(path); err != nil {
			continue
		}
		// Only OpenSSH opens a private key. This fails for one with a passphrase.
		printed, _ := output(ctx, "ssh-keygen", "-y", "-P", "", "-f", path)
		if key, err := guestinfo.ParsePublicKey(printed); err == nil {
			return key, nil
		}
		locked = cmp.Or(locked, beside)
	}
	if len(inAgent) > 0 && r.settings["identitiesonly"] != "yes" {
		return inAgent[0], nil
	}
	return locked, context.Cause(ctx)
}

// expand has ssh fill in ~ and the tokens of a path. ssh -G does that for ControlPath, and not for IdentityFile.
func (r *route) expand(ctx context.Context, path string) (string, error) {
	if !strings.ContainsAny(path, "~%$") {
		return path, nil
	}
	found, err := readSettings(ctx, slices.Concat([]string{"-S", path}, r.options), r.destination)
	return found["controlpath"], err
}

// agentSocket follows IdentityAgent.
func (r *route) agentSocket() string {
	switch socket := r.settings["identityagent"]; socket {
	case "none":
		return ""
	case "", "SSH_AUTH_SOCK":
		return os.Getenv("SSH_AUTH_SOCK")
	default:
		return expandHome(os.ExpandEnv(socket))
	}
}

// agentKeys lists an agent's public keys. Like ssh, it takes an agent that does not answer for one without keys.
func agentKeys(ctx context.Context, socket string) (keys []string) {
	ctx, cancel := context.WithTimeout(ctx, agentLimit)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	listed, _ := agent.NewClient(conn).List()
	for _, entry := range listed {
		if key, err := guestinfo.ParsePublicKey(entry.String()); err == nil {
			keys = append(keys, key)
		}
	}
	return keys
}
