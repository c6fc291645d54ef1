package lab

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// commandTimeout is far above what an upgrade takes on a loaded machine.
const commandTimeout = 20 * time.Minute

// Result is how a command ended. ExitCode is -1 if it was killed.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Output is both streams, one after the other.
func (r Result) Output() string { return r.Stdout + r.Stderr }

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\n%s", r.ExitCode, r.Output())
}

// Run runs a command that must succeed, and returns its standard output.
func (m *Machine) Run(t T, command ...string) string {
	t.Helper()
	return m.Pipe(t, "", command...)
}

// Pipe is Run with standard input.
func (m *Machine) Pipe(t T, input string, command ...string) string {
	t.Helper()
	result := m.start(t, input, command).Wait(t)
	if result.ExitCode != 0 {
		t.Fatalf("on %s, `%s`: %s", m.Name, strings.Join(command, " "), result)
	}
	return result.Stdout
}

// Sh runs a shell script that must succeed, and returns its standard output.
func (m *Machine) Sh(t T, script string) string {
	t.Helper()
	return m.Run(t, "bash", "-euo", "pipefail", "-c", script)
}

// Try runs a command that may fail.
func (m *Machine) Try(t T, command ...string) Result {
	t.Helper()
	return m.start(t, "", command).Wait(t)
}

// Start runs a command in the background. If it is still running when the test ends, it is killed.
func (m *Machine) Start(t T, command ...string) *Process {
	t.Helper()
	p := m.start(t, "", command)
	t.Cleanup(p.Kill)
	return p
}

func (m *Machine) start(t T, input string, command []string) *Process {
	t.Helper()
	p := m.newProcess(t, command)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	if input != "" {
		p.cmd.Stdin = strings.NewReader(input)
	}
	m.launch(t, p)
	return p
}

func (m *Machine) newProcess(t T, command []string) *Process {
	t.Helper()
	pid, err := m.pid()
	must(t, err)
	p := &Process{cmd: exec.Command("nsenter", slices.Concat(m.enterArgs(pid), command)...), exited: make(chan struct{})}
	p.name = fmt.Sprintf("on %s, `%s`", m.Name, strings.Join(command, " "))
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.cmd.WaitDelay = 30 * time.Second // A daemon that it leaves behind may hold its output open.
	return p
}

func (m *Machine) launch(t T, p *Process) {
	t.Helper()
	stopIfInterrupted(t)
	// Were nsenter to enter the PID namespace, it would fork, and a signal would miss the command.
	must(t, m.inNamespace("pid", p.cmd.Start))
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
}

// enterArgs are nsenter's arguments for all of the machine's namespaces except that of process IDs.
func (m *Machine) enterArgs(pid int) []string {
	return append([]string{
		"--target", strconv.Itoa(pid), "--mount", "--uts", "--ipc", "--net", "--cgroup", "--root", "--wd",
		"/usr/bin/env", "--ignore-environment", "--chdir=/root",
		"HOME=/root", "LANG=C.UTF-8", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
	}, m.env...)
}

// Process is a command that has been started on a machine.
type Process struct {
	name           string
	cmd            *exec.Cmd
	stdout, stderr sharedBuffer
	exited         chan struct{}
}

// Wait returns once the command has ended.
func (p *Process) Wait(t T) Result {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(commandTimeout):
		p.Kill()
		t.Fatalf("%s: still running after %s\n%s", p.name, commandTimeout, p.Output())
	}
	return Result{Stdout: p.stdout.String(), Stderr: p.stderr.String(), ExitCode: p.cmd.ProcessState.ExitCode()}
}

// Output is what the command has printed so far, on both streams.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// WaitForOutput returns as soon as the command has printed some text.
func (p *Process) WaitForOutput(t T, text string) {
	t.Helper()
	deadline := time.Now().Add(commandTimeout)
	for {
		over := p.hasExited() || time.Now().After(deadline)
		if strings.Contains(p.Output(), text) {
			return
		}
		if over {
			t.Fatalf("%s: never printed %q\n%s", p.name, text, p.Output())
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Signal sends a signal to the command and its children, as a terminal does.
func (p *Process) Signal(signal syscall.Signal) {
	if !p.hasExited() {
		_ = syscall.Kill(-p.cmd.Process.Pid, signal)
	}
}

// Kill ends the command and its children with SIGKILL, and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// sharedBuffer can be read while a command writes to it.
type sharedBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *sharedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *sharedBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}
