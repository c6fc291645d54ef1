// Package serve is the node's side of a command that comes over SSH: it gives the command its files and its turn,
// and keeps a lost connection from cutting it short.
package serve

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

// Request is what comes on standard input, as JSON. Both sides are the same build.
type Request struct {
	// Files go into the command's working folder, by relative path.
	Files map[string][]byte `json:"files,omitempty"`
	// Wait has it wait until nothing else is changing the node.
	Wait bool `json:"wait,omitempty"`
}

const maxRequest = 512 << 20

// Session is one command's connection.
type Session struct {
	// Name is the command's, for those that wait for it.
	Name string
	// In holds the request. Its end, while the command waits for its turn, means that nobody wants it any more.
	In io.Reader
	// Err is where the command's standard error goes.
	Err      io.Writer
	Progress *term.Progress
}

// Run calls command in a private working folder, and returns its exit status.
func (s Session) Run(ctx context.Context, command func(ctx context.Context, stderr io.Writer) int) (status int, _ error) {
	// They are caught and not ignored, since children would inherit that. Nothing reads them.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var request Request
	if err := json.NewDecoder(io.LimitReader(s.In, maxRequest)).Decode(&request); err != nil {
		return 0, diag.Inputf("standard input holds no whole request; `plan` and `up` run this command over SSH")
	}
	stderr := newSpool(s.Err)
	defer stderr.drain() // after the turn and the files are given up, since it may take long
	if request.Wait {
		giveUp, err := s.awaitTurn(ctx)
		if err != nil {
			return 0, err
		}
		defer giveUp()
	}
	folder, err := newFolder()
	if err != nil {
		return 0, fmt.Errorf("make a working folder: %w", err)
	}
	defer folder.remove()
	if err := folder.fill(request.Files); err != nil {
		return 0, err
	}
	if err := os.Chdir(folder.work); err != nil {
		return 0, err
	}
	return command(ctx, stderr), nil
}
