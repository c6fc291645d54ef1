// Package hosttest has a stand-in for a running node: real files in a temporary folder, and scripted programs.
package hosttest

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Machine is a stand-in for what a running node has beyond its files.
type Machine struct {
	// Programs holds the installed programs by name. Each returns what it prints.
	Programs map[string]func(args []string) (string, error)
	NICs     []host.Interface
	// Names holds the addresses of each name that resolves.
	Names map[string][]string
	// DNS holds the names that each name server knows, by its address.
	DNS          map[string][]string
	Unprivileged bool

	mu  sync.Mutex
	ran []string
}

// New returns a running node that has those files, by their path on the node.
func New(t testing.TB, files map[string]string) (*host.Host, *Machine) {
	t.Helper()
	machine := &Machine{Programs: map[string]func([]string) (string, error){}, Names: map[string][]string{}}
	node := &host.Host{Root: t.TempDir(), Gate: &change.Gate{}, Machine: machine}
	Write(t, node, files)
	return node, machine
}

// Write adds files to a node, past its gate.
func Write(t testing.TB, node *host.Host, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(node.Root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// Files returns the regular files below a folder of a node, by their path on the node.
func Files(t testing.TB, node *host.Host, folder string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(filepath.Join(node.Root, folder), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		files[strings.TrimPrefix(path, node.Root)] = string(content)
		return err
	})
	if err != nil && !os.IsNotExist(err) {
		t.Fatal(err)
	}
	return files
}

// Ran lists the changing commands that were run, as one would type them.
func (m *Machine) Ran() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.ran)
}

// Run implements [host.Machine].
func (m *Machine) Run(ctx context.Context, gate *change.Gate, command change.Command) error {
	return gate.Do("run "+command.String(), func() error {
		m.mu.Lock()
		m.ran = append(m.ran, command.String())
		m.mu.Unlock()
		output, err := m.Output(ctx, command)
		if command.Output != nil {
			_, _ = io.WriteString(command.Output, output)
		}
		return err
	})
}

// Output implements [host.Machine].
func (m *Machine) Output(_ context.Context, command change.Command) (string, error) {
	program, ok := m.Programs[filepath.Base(command.Name)]
	if !ok {
		return "", fmt.Errorf("%s: %w", command.Name, exec.ErrNotFound)
	}
	return program(command.Args)
}

// Interfaces implements [host.Machine].
func (m *Machine) Interfaces() ([]host.Interface, error) { return slices.Clone(m.NICs), nil }

// LookupHost implements [host.Machine].
func (m *Machine) LookupHost(_ context.Context, name string) ([]string, error) {
	if addresses, ok := m.Names[name]; ok {
		return addresses, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
}

// AskDNS implements [host.Machine].
func (m *Machine) AskDNS(_ context.Context, server netip.AddrPort, name string) (bool, error) {
	return slices.Contains(m.DNS[server.Addr().String()], name), nil
}

// Privileged implements [host.Machine].
func (m *Machine) Privileged() bool { return !m.Unprivileged }
