package remote

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

// sshCommand prepares ssh or ssh-keygen. It gets no terminal, so that a jump host's ssh, which takes
// none of our options, cannot prompt either, and so that Ctrl-C leaves the connections for the clean-up.
func sshCommand(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), mayHoldSecret), "SSH_ASKPASS_REQUIRE=never")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // with its ProxyCommand
	cmd.WaitDelay = 2 * time.Second
	return cmd
}

// mayHoldSecret picks the variables with a vCenter login or a token, which SendEnv or a ProxyCommand would pass on.
func mayHoldSecret(variable string) bool {
	return slices.ContainsFunc([]string{"VSPHERE_", "GOVC_", "KUBEADM_VSPHERE_"}, func(prefix string) bool {
		return strings.HasPrefix(variable, prefix)
	})
}

// Bounds on text from a node.
const (
	maxLineRead  = 64 << 10
	maxLineShown = 2000
	maxLastLines = 30
)

// clean makes a node's text fit to show.
func clean(text string) string { return term.Clean(shorten(text)) }

func shorten(text string) string {
	if len(text) <= maxLineShown {
		return text
	}
	return strings.ToValidUTF8(text[:maxLineShown], "") + "..."
}

// lineWriter passes on each line, of which it keeps at most maxLineRead bytes.
type lineWriter struct {
	onLine  func(string)
	partial []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		w.partial = append(w.partial, piece[:min(len(piece), maxLineRead-len(w.partial))]...)
		if piece[len(piece)-1] == '\n' {
			w.flush()
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush() {
	line := strings.TrimRight(string(w.partial), "\r\n")
	w.partial = w.partial[:0]
	if line != "" {
		w.onLine(line)
	}
}

// tail keeps the last lines, cleaned. It is safe for concurrent use.
type tail struct {
	mu    sync.Mutex
	lines []string
	added int
}

func (t *tail) add(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines[max(0, len(t.lines)+1-maxLastLines):], clean(line))
	t.added++
}

func (t *tail) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.added
}

func (t *tail) all() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.lines)
}

// find returns the last line that holds the text, or nothing.
func (t *tail) find(text string) string {
	for _, line := range slices.Backward(t.all()) {
		if strings.Contains(line, text) {
			return line
		}
	}
	return ""
}

// String gives the very end, on one line.
func (t *tail) String() string {
	lines := t.all()
	return strings.Join(lines[max(0, len(lines)-3):], "; ")
}

// output runs a program that needs no node.
func output(ctx context.Context, name string, args ...string) (string, error) {
	var said tail
	cmd := sshCommand(ctx, name, args...)
	cmd.Stderr = &lineWriter{onLine: said.add}
	printed, err := cmd.Output()
	if err != nil && said.String() != "" {
		err = fmt.Errorf("%w: %s", err, &said)
	}
	return string(printed), err
}
