package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// hostKey says where a node's host key is kept.
type hostKey struct {
	// name is what ssh looks up.
	name string
	// knownIn is the file that has a key for it, if one has. newIn is the file for a new key.
	knownIn, newIn string
	// pinned says that the key is from the VM's mark, and knownIn this run's own file.
	pinned bool
}

// findHostKey looks for the node's key under its address and then under its name, and makes the route look there.
func findHostKey(ctx context.Context, r *route, nodeName string) (hostKey, error) {
	own := r.settings.files("userknownhostsfile")
	if len(own) == 0 || own[0] == os.DevNull || own[0] == "none" { // the usual way to turn checking off
		own = []string{expandHome("~/.ssh/known_hosts")}
		r.options = slices.Concat(r.options, options(pathOption("UserKnownHostsFile", own[0])))
	}
	files := slices.Concat(own, r.settings.files("globalknownhostsfile"))
	withPort := func(host string) string {
		if port := r.settings["port"]; port != "22" {
			return "[" + host + "]:" + port
		}
		return host
	}
	names := []string{withPort(r.settings["hostname"]), withPort(nodeName)}
	if alias := r.settings["hostkeyalias"]; alias != "" {
		names = []string{alias}
	}

	key := hostKey{name: names[0], newIn: own[0]}
	for i, name := range names {
		file, hasAuthority, err := lookUpKey(ctx, name, files)
		if err != nil {
			return key, err
		}
		// A host certificate is more often issued for a name than for an address.
		if file != "" || hasAuthority && i > 0 && isAddress(r.settings["hostname"]) {
			key.name, key.knownIn = name, file
			break
		}
	}
	if key.name != names[0] {
		r.options = slices.Concat(r.options, options("HostKeyAlias="+key.name))
	}
	return key, nil
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// lookUpKey returns the first file with a key for that name, and whether any names a certificate authority for it.
func lookUpKey(ctx context.Context, name string, files []string) (knownIn string, hasAuthority bool, _ error) {
	for _, file := range files {
		if info, err := os.Stat(file); err != nil || info.Size() == 0 {
			continue
		}
		printed, err := output(ctx, "ssh-keygen", "-F", name, "-f", file)
		if _, unmatched := errors.AsType[*exec.ExitError](err); err != nil && !unmatched {
			return "", false, diag.WithFix(err, "install OpenSSH's client, with ssh-keygen")
		}
		for line := range strings.Lines(printed) {
			hasAuthority = hasAuthority || strings.HasPrefix(line, "@cert-authority")
			if line[0] != '#' && line[0] != '@' {
				return file, hasAuthority, nil
			}
		}
	}
	return "", hasAuthority, nil
}

// These are ssh's words. They name the host, which tells the node's key from a jump host's.

func (k hostKey) isUnknown(said *tail) bool {
	return said.find("host key is known for "+k.name+" and you have requested strict checking") != ""
}

func (k hostKey) isChanged(r *route, said *tail) bool {
	return k.pinned && lacksPinnedType(r, said) ||
		said.find(" key for "+k.name+" has changed and you have requested strict checking") != "" ||
		said.find(" key for "+k.name+" was revoked") != "" || said.find(" host key for "+k.name+" is marked as revoked") != "" ||
		k.knownIn != "" && k.isUnknown(said) // an older ssh calls a key of another type unknown
}

const compareFingerprint = "on the VM's console, compare it with `ssh-keygen -lf /etc/ssh/ssh_host_TYPE_key.pub`"

func shownKey(said *tail) string {
	if fingerprint := said.find("SHA256:"); strings.HasPrefix(fingerprint, "SHA256:") {
		return "the host key " + strings.TrimSuffix(fingerprint, ".")
	}
	return "a host key"
}

func (k hostKey) changed(node bootstrap.Node, r *route, said *tail) error {
	if k.pinned {
		return pinBroken(node, r, said)
	}
	file := cmp.Or(k.knownIn, k.newIn)
	forget := change.Command{Name: "ssh-keygen", Args: []string{"-R", k.name, "-f", file}}
	return refuse(checks.HostKeyChanged.Finding(node.Name,
		fmt.Sprintf("%s shows %s, which %s does not allow for %s. Another machine may be answering, so nothing was sent to it",
			r.settings["hostname"], shownKey(said), file, k.name),
		fmt.Sprintf("%s. If it is the VM's own, as after a new install, run `%s`", compareFingerprint, forget)))
}

// fetchKey returns the key that a node shows, as a line of known_hosts and as a fingerprint. It offers the node no login.
// Unlike ssh-keyscan, ssh gets there through jump hosts.
func (f *Fleet) fetchKey(ctx context.Context, r *route) (line []byte, fingerprint string, _ error) {
	file, err := f.newPath()
	if err != nil {
		return nil, "", err
	}
	done, err := f.logins(r).take(ctx)
	if err != nil {
		return nil, "", err
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, loginLimit)
	defer cancel()
	_, ended := output(ctx, "ssh", r.args(options(
		"StrictHostKeyChecking=accept-new", "UserKnownHostsFile="+file, "GlobalKnownHostsFile="+os.DevNull,
		"PreferredAuthentications=none", "UpdateHostKeys=no", "ControlPath=none"), "true")...)
	if line, err = os.ReadFile(file); err != nil {
		return nil, "", fmt.Errorf("its host key cannot be read: %w", cmp.Or(ended, err))
	}
	printed, err := output(ctx, "ssh-keygen", "-l", "-E", "sha256", "-f", file)
	words := strings.Fields(printed) // bits, fingerprint, host, (type)
	if err != nil || len(words) != 4 {
		return nil, "", fmt.Errorf("ssh-keygen gives no fingerprint of its host key: %w", cmp.Or(err, errors.New(clean(printed))))
	}
	return line, words[1] + " " + words[3], nil
}

// vouch has a person accept a node's key, and adds it to their known hosts.
func (f *Fleet) vouch(ctx context.Context, node bootstrap.Node, r *route, key hostKey) error {
	line, fingerprint, err := f.fetchKey(ctx, r)
	if err != nil {
		return err
	}
	unknown := func(why, then string) error {
		return refuse(checks.HostKeyUnknown.Finding(node.Name,
			fmt.Sprintf("%s shows the host key %s. No key is known for it, and %s", r.settings["hostname"], fingerprint, why),
			compareFingerprint+". "+then))
	}
	if f.ask == nil || f.unattended.Load() {
		return unknown("there is nobody to ask", fmt.Sprintf("Then run this on a terminal, or add the key for %s to %s", key.name, key.newIn))
	}
	done, err := f.asking.take(ctx)
	if err != nil {
		return err
	}
	defer done()
	answer, err := f.ask(fmt.Sprintf("No SSH host key is known for %s at %s. It shows %s.\nTrust this key, and add it to %s? [y/N] ",
		node.Name, r.settings["hostname"], fingerprint, key.newIn), false)
	if err != nil || !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return unknown("it was not accepted", "Then run this again, and answer y")
	}
	if err := appendLine(key.newIn, line); err != nil {
		return diag.WithFix(fmt.Errorf("its host key cannot be stored: %w", err), "make "+key.newIn+" writable")
	}
	return nil
}

// appendLine adds to the file in place, as ssh does, which may be adding to it too.
func appendLine(name string, line []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	if present, _ := os.ReadFile(name); len(present) > 0 && present[len(present)-1] != '\n' {
		line = append([]byte("\n"), line...)
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(line)
	return errors.Join(err, file.Close())
}
