package cli

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

// sceneMachine stands in for SSH to the scene's machine. It runs the real commands, in this process.
type sceneMachine struct{ *scene }

func (s *scene) openMachine(context.Context, bootstrap.Node) (remote.Machine, error) {
	return sceneMachine{s}, nil
}

func (m sceneMachine) Run(ctx context.Context, command remote.Command) (json.RawMessage, error) {
	dir := m.t.TempDir()
	for name, content := range command.Files {
		must(m.t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(m.t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	args := strings.Replace(strings.Join(command.Args, " "), "--bundle ", "--bundle "+dir+"/", 1)
	args = strings.Replace(args, "--request ", "--request "+dir+"/", 1)
	result := m.runIn(ctx, "", args+" -o json", io.Discard)
	if result.exit == exitFine {
		return json.RawMessage(result.stdout), nil
	}
	var printed struct{ Findings bootstrap.Findings }
	must(m.t, json.Unmarshal([]byte(result.stdout), &printed))
	return json.RawMessage(result.stdout), &remote.CommandError{Status: result.exit, Message: result.stderr, Findings: printed.Findings}
}

func (m sceneMachine) ReadFile(_ context.Context, name string) ([]byte, error) {
	return m.node.ReadFile(name)
}

func (sceneMachine) ProgramCurrent() bool                           { return true }
func (sceneMachine) InstallProgram(context.Context) error           { return nil }
func (sceneMachine) Dial(context.Context, string) (net.Conn, error) { return nil, net.ErrClosed }

func (sceneMachine) TakeFile(context.Context, string, io.Writer) error { return os.ErrNotExist }
func (sceneMachine) SendFile(context.Context, string, io.Reader) error { return os.ErrPermission }
