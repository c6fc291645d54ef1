package remote

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// fixedOptions win over the user's configuration, since ssh keeps the first value that it gets.
var fixedOptions = options(
	"BatchMode=yes", "ConnectTimeout=10", "ConnectionAttempts=1", "ServerAliveInterval=5", "ServerAliveCountMax=6",
	"NoHostAuthenticationForLocalhost=no", "CheckHostIP=no", "VisualHostKey=no", "LogLevel=INFO",
	"RequestTTY=no", "RemoteCommand=none", "PermitLocalCommand=no", "ControlPersist=no",
	"ClearAllForwardings=yes", "ForwardAgent=no", "ForwardX11=no",
)

func options(assignments ...string) (args []string) {
	for _, assignment := range assignments {
		args = append(args, "-o", assignment)
	}
	return args
}

// pathOption words an option whose value is a file, in which ssh would expand tokens and split at spaces.
func pathOption(name, path string) string {
	return name + `="` + strings.NewReplacer("%", "%%", `\`, `\\`, `"`, `\"`).Replace(path) + `"`
}

// route is how ssh is told to reach one node.
type route struct {
	options     []string
	destination string
	// settings is what ssh makes of those, with the user's configuration.
	settings settings
}

// args puts first before the route's own options, so that it wins over them.
func (r *route) args(first []string, command string) []string {
	return slices.Concat(first, fixedOptions, r.options, []string{"--", r.destination, command})
}

func (r *route) throughJumpHost() bool {
	return r.settings["proxyjump"] != "" || r.settings["proxycommand"] != ""
}

// String names the login as a person would type it.
func (r *route) String() string {
	text := r.settings["user"] + "@" + r.settings["hostname"]
	if port := r.settings["port"]; port != "22" {
		text += " port " + port
	}
	return text
}

// settings is the output of ssh -G, by keyword. The values of one that repeats are on a line each.
type settings map[string]string

func readSettings(ctx context.Context, args []string, destination string) (settings, error) {
	printed, err := output(ctx, "ssh", slices.Concat([]string{"-G", "-T"}, args, []string{"--", destination})...)
	if err != nil {
		return nil, diag.WithFix(fmt.Errorf("ssh cannot read its configuration: %w", err),
			"install OpenSSH's client, 7.6 or later, and see that `ssh -G "+destination+"` works")
	}
	found := settings{}
	for line := range strings.Lines(printed) {
		keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		found[keyword] = strings.TrimSpace(found[keyword] + "\n" + value)
	}
	return found, nil
}

// files splits a list of paths, which ssh prints without quotes.
func (s settings) files(keyword string) (paths []string) {
	for word := range strings.FieldsSeq(s[keyword]) {
		if len(paths) == 0 || word[0] == '/' || word[0] == '~' {
			paths = append(paths, expandHome(word))
		} else {
			paths[len(paths)-1] += " " + word
		}
	}
	return paths
}

func expandHome(path string) string {
	home, err := os.UserHomeDir()
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome && err == nil {
		return filepath.Join(home, rest)
	}
	return path
}

// clusterOptions turns the key ssh of cluster.yaml into ssh's options.
func clusterOptions(cluster *bootstrap.Cluster) (args []string, _ error) {
	file := func(key, name string) (string, error) {
		path := cluster.Source.Path(expandHome(name))
		if _, err := os.Stat(path); err != nil {
			return "", diag.WithFix(fmt.Errorf("ssh.%s cannot be used: %w", key, err), "correct it; the path starts at cluster.yaml's folder")
		}
		return path, nil
	}
	declared := cluster.SSH
	if declared.ConfigFile != "" {
		path, err := file("configFile", declared.ConfigFile)
		if err != nil {
			return nil, err
		}
		args = append(args, "-F", path)
	}
	if declared.IdentityFile != "" {
		path, err := file("identityFile", declared.IdentityFile)
		if err != nil {
			return nil, err
		}
		args = append(args, options(pathOption("IdentityFile", path), "IdentitiesOnly=yes")...)
	}
	if declared.User != "" {
		args = append(args, "-l", declared.User)
	}
	if declared.Port != 0 {
		args = append(args, "-p", strconv.Itoa(declared.Port))
	}
	return args, nil
}

// route reaches a node as `ssh ADDRESS` would, unless the user's configuration has a section for its name.
// Without a valid ip, only the sections for the name apply.
func (f *Fleet) route(ctx context.Context, name string, ip netip.Addr) (*route, error) {
	common, err := clusterOptions(f.cluster)
	if err != nil {
		return nil, err
	}
	// Canonical names would need DNS, and a fixed ControlPath holds no hash of the name.
	neutral := slices.Concat(options("CanonicalizeHostname=no", "ControlPath=none"), common)
	unnamed, err := f.unnamedSettings(ctx, neutral)
	if err != nil {
		return nil, err
	}
	named, err := readSettings(ctx, neutral, name)
	if err != nil {
		return nil, err
	}
	sameButForName := func(a, b string) bool { return strings.ReplaceAll(a, unnamedHost, name) == b }

	r := &route{options: common, destination: name}
	address := ip.String()
	switch {
	case !ip.IsValid():
	case maps.EqualFunc(unnamed, named, sameButForName):
		r.destination = address
		if unnamed["hostname"] != unnamedHost { // such as %h.example.com, which suits no address
			r.options = slices.Concat(common, options("HostName="+address))
		}
	case sameButForName(unnamed["hostname"], named["hostname"]):
		// The name need not resolve. With CanonicalizeHostname, ssh reads the sections for the address too.
		r.options = slices.Concat(common, options("HostName="+address, "CanonicalizeHostname=yes"))
	}
	r.settings, err = readSettings(ctx, r.options, r.destination)
	return r, err
}

// unnamedHost is a name for which no configuration has a section.
const unnamedHost = "0unnamed0"

func (f *Fleet) unnamedSettings(ctx context.Context, args []string) (_ settings, err error) {
	f.unnamedMu.Lock()
	defer f.unnamedMu.Unlock()
	if f.unnamed == nil {
		f.unnamed, err = readSettings(ctx, args, unnamedHost)
	}
	return f.unnamed, err
}
