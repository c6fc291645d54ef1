package lab

import (
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/term"
)

// shell runs bash on this process's standard streams. On a terminal it returns 0, whatever the last command did.
func (m *Machine) shell(t T) int {
	t.Helper()
	terminal := int(os.Stdin.Fd())
	if !term.IsTerminal(terminal) {
		return m.startAttached(t, os.Stdin, "bash").waitOrInterrupt(t)
	}
	// script gives bash a terminal of the machine's own, and makes ours raw, so that Ctrl-C is a byte for the shell.
	// If it is killed, it cannot undo that.
	state, err := term.GetState(terminal)
	must(t, err)
	t.Cleanup(func() { _ = term.Restore(terminal, state) }) // the terminal may be gone
	relay := m.WithEnv("SHELL=/bin/bash", "TERM="+os.Getenv("TERM")).startAttached(t, os.Stdin, "script", "--quiet", "/dev/null")

	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer close(resized)
	defer signal.Stop(resized)
	go func() {
		for range resized {
			relay.Signal(syscall.SIGWINCH)
		}
	}()
	relay.waitOrInterrupt(t)
	return 0
}

// withoutHostCapabilities drops what the boot loader drops for a machine's own processes. A command that enters from outside has them.
var withoutHostCapabilities = []string{"setpriv", "--bounding-set=-sys_time,-sys_module,-sys_rawio", "--inh-caps=-all"}

// startAttached starts a user's command, which writes to this process's standard output and error.
func (m *Machine) startAttached(t T, input io.Reader, command ...string) *Process {
	t.Helper()
	p := m.newProcess(t, slices.Concat(withoutHostCapabilities, command))
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = input, os.Stdout, os.Stderr
	m.launch(t, p)
	return p
}

// waitOrInterrupt returns a command's exit status as a shell would. An interruption gives its traps a moment to run.
func (p *Process) waitOrInterrupt(t T) int {
	t.Helper()
	select {
	case <-p.exited:
	case <-t.Context().Done():
		p.Signal(syscall.SIGINT)
		select {
		case <-p.exited:
		case <-time.After(3 * time.Second):
			p.Kill()
		}
		t.Fatal(ErrInterrupted)
	}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}
