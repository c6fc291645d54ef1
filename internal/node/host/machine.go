package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

// ErrNotLive is the answer of a copy of a node's files to what only a running node can do.
var ErrNotLive = errors.New("that needs a running node, and --root gives only its files")

// Machine is what a running node has beyond its files. Package hosttest has a stand-in.
type Machine interface {
	// Run runs a command that changes something, through the gate.
	Run(context.Context, *change.Gate, change.Command) error
	// Output runs a command that only reads, and returns its standard output, also with an error.
	Output(context.Context, change.Command) (string, error)
	Interfaces() ([]Interface, error)
	// LookupHost resolves a name as the host does.
	LookupHost(ctx context.Context, name string) ([]string, error)
	// AskDNS reports whether one name server has an address for a name.
	AskDNS(ctx context.Context, server netip.AddrPort, name string) (bool, error)
	// Privileged reports whether this process runs as root.
	Privileged() bool
}

type running struct{}

func (running) Run(ctx context.Context, gate *change.Gate, command change.Command) error {
	return gate.Run(ctx, command)
}

func (running) Output(ctx context.Context, command change.Command) (string, error) {
	const limit = time.Minute
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command.Name, command.Args...)
	cmd.Env, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = command.Env, command.Stdin, &stderr, time.Second
	stdout, err := cmd.Output()
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if said := strings.TrimSpace(stderr.String()); err != nil && said != "" {
		err = fmt.Errorf("%w: %s", err, said)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", command, err)
	}
	return string(stdout), err
}

func (running) Interfaces() ([]Interface, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	leased, err := leasedAddresses()
	if err != nil {
		return nil, fmt.Errorf("read the lifetimes of the addresses: %w", err)
	}
	interfaces := make([]Interface, len(links))
	for i, link := range links {
		addresses, err := link.Addrs()
		if err != nil {
			return nil, err
		}
		interfaces[i] = Interface{Name: link.Name, MAC: link.HardwareAddr.String(), Up: link.Flags&net.FlagUp != 0, Leased: leased[link.Index]}
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				interfaces[i].Addresses = append(interfaces[i].Addresses, prefix)
			}
		}
	}
	return interfaces, nil
}

func (running) LookupHost(ctx context.Context, name string) ([]string, error) {
	return net.DefaultResolver.LookupHost(ctx, name)
}

func (running) Privileged() bool { return os.Geteuid() == 0 }

// cleanEnvironment keeps what a program needs to run. kubeadm copies every *_proxy variable
// into the control plane and kube-proxy, and no child has a use for a vCenter password.
func cleanEnvironment(environment []string) []string {
	kept := []string{"PATH", "HOME", "TMPDIR", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR"}
	clean := []string{"LC_ALL=C"}
	for _, entry := range environment {
		if name, _, _ := strings.Cut(entry, "="); slices.Contains(kept, name) {
			clean = append(clean, entry)
		}
	}
	return clean
}
