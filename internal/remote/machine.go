// Package remote runs this program on the nodes, through the system's ssh.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// Machine is a node that has answered under a known host key, and has proved by its SMBIOS UUID that it is the planned VM.
// It is safe for concurrent use.
type Machine interface {
	// ProgramCurrent reports whether this very program is installed on the node.
	ProgramCurrent() bool
	// InstallProgram installs this program, unless it is current.
	InstallProgram(ctx context.Context) error
	// Run runs this program as root, and returns the object of its -o json. That comes with a [*CommandError] too.
	// Where the program is not current, a copy of it runs, and is removed by the end of the run.
	Run(ctx context.Context, command Command) (json.RawMessage, error)
	// ReadFile reads a file as root. The error for a missing one is fs.ErrNotExist.
	ReadFile(ctx context.Context, name string) ([]byte, error)
	// TakeFile streams a file of any size from the node, and removes it there.
	TakeFile(ctx context.Context, name string, out io.Writer) error
	// SendFile streams one to the node, where only root can read it. After an error a part of it may be there.
	SendFile(ctx context.Context, name string, in io.Reader) error
	// Dial opens a TCP connection from the node.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// Command is one run of this program on a node.
type Command struct {
	// Args are its arguments, without -o and --progress. They are in the node's process list, so none may be a secret.
	Args []string
	// Files are in its working folder while it runs, by relative path. They travel on standard input, and only root can read them.
	Files map[string][]byte
	// Wait has it wait for the end of any command that is changing the node, such as one whose connection was lost.
	Wait bool
	// OnPhase and OnLine get each phase that it starts and each line that it prints. They may be nil.
	OnPhase func(name, summary string)
	OnLine  func(line string)
}

// CommandError says how a command ended with another status than 0.
type CommandError struct {
	Status int
	// Phase is the last one that began.
	Phase string
	// Message and Fix are its error or, with status 1, those of its first finding that is one.
	Message, Fix string
	Findings     bootstrap.Findings
	// LastLines is the end of what it printed, which includes the output of kubeadm and of the package manager.
	LastLines []string
}

func (e *CommandError) Error() string { return e.Message }

// Unwrap lets [diag.Fix] find the fix.
func (e *CommandError) Unwrap() error { return diag.WithFix(errors.New(e.Message), e.Fix) }

// Result runs a command, and decodes its object into a result and the findings.
func Result[T any](ctx context.Context, machine Machine, command Command) (result T, _ bootstrap.Findings, _ error) {
	object, failure := machine.Run(ctx, command)
	if len(object) == 0 {
		return result, nil, failure
	}
	var envelope struct {
		Findings bootstrap.Findings `json:"findings"`
	}
	if err := json.Unmarshal(object, &envelope); err != nil {
		return result, nil, err
	}
	if err := json.Unmarshal(object, &result); err != nil {
		return result, nil, err
	}
	return result, envelope.Findings, failure
}
