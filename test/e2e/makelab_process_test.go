package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// makeLab is one run of `make lab`, in a process group of its own as under a shell.
type makeLab struct {
	cmd *exec.Cmd
	log *os.File
	// tools has links to the real tools, and no other lab: whatever names it was left by this one.
	tools string
	// cgroups has all that the lab's machines were seen to have.
	cgroups map[string]bool
	exited  chan struct{}
}

func newMakeLab(t *testing.T, variables ...string) *makeLab {
	t.Helper()
	// Not t.TempDir, whose file system may not hold an overlay's upper layer.
	tools, err := os.MkdirTemp(testbin.Tool(t), "make-lab-")
	fatalIf(t, err)
	t.Cleanup(func() { fatalIf(t, os.RemoveAll(tools)) })
	for _, name := range []string{"bin", "kubernetes", "packages", "rootfs"} {
		fatalIf(t, os.Symlink(testbin.Tool(t, name), filepath.Join(tools, name)))
	}
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	fatalIf(t, err)
	t.Cleanup(func() { log.Close() })

	cmd := exec.Command("make", append([]string{"lab"}, variables...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = lab.Repository(t), log, log
	cmd.Env = append(os.Environ(), "KUBEADM_VSPHERE_TOOLS="+tools, "LC_ALL=C", "TERM=dumb", "MAKEFLAGS=", "NODES=", "KUBERNETES=", "SCRIPT=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
	return &makeLab{cmd: cmd, log: log, tools: tools, cgroups: map[string]bool{}, exited: make(chan struct{})}
}

func (m *makeLab) start(t *testing.T) {
	t.Helper()
	fatalIf(t, m.cmd.Start())
	go func() {
		_ = m.cmd.Wait()
		close(m.exited)
	}()
	t.Cleanup(func() {
		if m.running() {
			m.signal(t, syscall.SIGTERM)
			<-m.exited
		}
		if t.Failed() {
			t.Logf("make lab printed:\n%s", m.output(t))
		}
	})
}

// startOn starts make with a controlling terminal.
func (m *makeLab) startOn(t *testing.T, keyboard, terminal *os.File) {
	t.Helper()
	m.cmd.Stdin, m.cmd.Stdout, m.cmd.Stderr, m.cmd.SysProcAttr.Setctty = terminal, terminal, terminal, true
	go func() { _, _ = io.Copy(m.log, keyboard) }()
	m.start(t)
}

func (m *makeLab) running() bool {
	select {
	case <-m.exited:
		return false
	default:
		return true
	}
}

func (m *makeLab) signal(t *testing.T, signal syscall.Signal) {
	t.Helper()
	fatalIf(t, syscall.Kill(-m.cmd.Process.Pid, signal))
}

func (m *makeLab) output(t *testing.T) string {
	t.Helper()
	output, err := os.ReadFile(m.log.Name())
	fatalIf(t, err)
	return string(output)
}

// until looks often, since a machine's start-up is short, and notes the lab's cgroups on the way.
func (m *makeLab) until(t *testing.T, wanted string, reached func() bool) {
	t.Helper()
	limit := lab.Patience
	if len(m.cgroups) == 0 {
		limit *= 4 // make may have to compile the lab first
	}
	for deadline := time.Now().Add(limit); ; time.Sleep(50 * time.Millisecond) {
		over := !m.running() || time.Now().After(deadline)
		done := reached()
		for _, list := range m.cgroupLists(t, "*") {
			content, _ := os.ReadFile(list) // the machine may have halted
			for _, dir := range strings.Fields(string(content)) {
				m.cgroups[dir] = true
			}
		}
		if done {
			return
		}
		if over {
			t.Fatalf("never saw this: %s", wanted)
		}
	}
}

// cgroupLists returns the files that running machines have, and that list their cgroups.
func (m *makeLab) cgroupLists(t *testing.T, machine string) []string {
	t.Helper()
	lists, err := filepath.Glob(filepath.Join(m.tools, "labs", "*", machine+"-*", "cgroups"))
	fatalIf(t, err)
	return lists
}

func (m *makeLab) waitFor(t *testing.T, text string) {
	t.Helper()
	m.until(t, "make lab prints "+text, func() bool { return strings.Contains(m.output(t), text) })
}

func (m *makeLab) waitForMachine(t *testing.T, name string) {
	t.Helper()
	m.until(t, name+" starts", func() bool {
		lists := m.cgroupLists(t, name)
		if len(lists) == 0 {
			return false
		}
		info, err := os.Stat(lists[0])
		return err == nil && info.Size() > 0
	})
}

// wait returns make's exit status, and checks that at that moment nothing of the lab is left.
func (m *makeLab) wait(t *testing.T) int {
	t.Helper()
	m.until(t, "make lab ends", func() bool { return !m.running() })
	if len(m.cgroups) == 0 {
		t.Error("no machine was seen to start")
	}
	if err := m.leftovers(t); err != nil {
		t.Errorf("make lab left behind:\n%v", err)
	}
	return m.cmd.ProcessState.ExitCode()
}

func (m *makeLab) leftovers(t *testing.T) (left error) {
	t.Helper()
	for dir := range m.cgroups {
		if _, err := os.Stat(dir); err == nil {
			left = errors.Join(left, fmt.Errorf("the cgroup %s", dir))
		}
	}
	for _, pattern := range []string{"labs/*", "logs"} {
		paths, err := filepath.Glob(filepath.Join(m.tools, pattern))
		fatalIf(t, err)
		for _, path := range paths {
			left = errors.Join(left, fmt.Errorf("the folder %s", path))
		}
	}
	// A process on the host has the tools folder in its environment, and one in a machine has it among its mounts.
	processes, err := filepath.Glob("/proc/[0-9]*")
	fatalIf(t, err)
	for _, process := range processes {
		for _, file := range []string{"environ", "mountinfo"} {
			content, _ := os.ReadFile(filepath.Join(process, file)) // it may have ended
			if strings.Contains(string(content), m.tools) {
				command, _ := os.ReadFile(filepath.Join(process, "cmdline"))
				left = errors.Join(left, fmt.Errorf("%s/%s, of %q", process, file, command))
			}
		}
	}
	return left
}
