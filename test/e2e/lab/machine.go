package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// Machine is a node or the workstation: a process tree with its own file system and network.
// Commands run as root, in /root.
type Machine struct {
	Name string

	env []string
	*hardware
}

// hardware is what the views that WithEnv makes of one machine have in common.
type hardware struct {
	dir string
	// rootFS is the folder, among the tools, that its disk starts from. hostName is the kernel's as it boots.
	rootFS, hostName string
	init             atomic.Pointer[exec.Cmd]
}

const productPath = "/usr/bin/kubeadm-vsphere"

// newMachine needs the lab's mutex once there are nodes.
func (l *Lab) newMachine(t T, name string) *Machine {
	t.Helper()
	dir, err := os.MkdirTemp(l.dir.path, name+"-")
	must(t, err)
	m := &Machine{Name: name, hardware: &hardware{dir: dir, rootFS: "rootfs", hostName: name}}
	l.machines = append(l.machines, m)
	m.installBase(t)
	return m
}

func (m *Machine) installBase(t T) {
	t.Helper()
	m.installFile(t, "/etc/hostname", m.Name+"\n")
	m.installFile(t, "/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
	m.installFile(t, "/etc/resolv.conf", "nameserver "+hubAddress.String()+"\n")
	m.installLink(t, productPath, "/lab/build/kubeadm-vsphere")
}

// WithEnv returns the same machine with NAME=VALUE pairs added to the environment of its commands.
func (m *Machine) WithEnv(pairs ...string) *Machine {
	return &Machine{Name: m.Name, env: slices.Concat(m.env, pairs), hardware: m.hardware}
}

// installFile writes to the disk of a machine that has not booted yet.
func (m *Machine) installFile(t T, path, content string) {
	t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	must(t, os.WriteFile(m.diskPath(t, path), []byte(content), mode))
}

func (m *Machine) installLink(t T, path, target string) {
	t.Helper()
	must(t, os.Symlink(target, m.diskPath(t, path)))
}

func (m *Machine) diskPath(t T, path string) string {
	t.Helper()
	path = filepath.Join(m.dir, upperDir, path)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

// boot starts the machine's first process. The boot loader waits while connect gives it a network.
func (m *Machine) boot(t T, spec bootSpec, connect func(pid int)) {
	t.Helper()
	if m.running() {
		t.Fatalf("%s is running already", m.Name)
	}
	console, err := os.Create(filepath.Join(m.dir, "console.log"))
	must(t, err)
	defer console.Close()
	report, reporter, err := os.Pipe()
	must(t, err)
	defer report.Close()

	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{bootLoaderName}, Stdout: console, Stderr: console, ExtraFiles: []*os.File{reporter},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
			Setsid:     true,
		},
	}
	input, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	defer func() {
		if !m.running() {
			kill(cmd)
		}
	}()
	must(t, reporter.Close())

	spec.HostName, spec.Dir, spec.RootFS, spec.ReadOnly = m.hostName, m.dir, testbin.Tool(t, m.rootFS), labFolder(t)
	spec.Cgroups = m.confine(t, cmd.Process.Pid)
	connect(cmd.Process.Pid)
	must(t, json.NewEncoder(input).Encode(spec))

	// Until the boot loader has left the host's root, a command would run there: the machine counts as off.
	outcome, err := io.ReadAll(report)
	must(t, err)
	if string(outcome) != booted {
		t.Fatalf("%s did not boot: %s", m.Name, outcome)
	}
	m.init.Store(cmd)
	m.writeEnterScript(t, cmd.Process.Pid)
}

// confine moves a process into new cgroups, having first listed them for whoever cleans up.
func (m *Machine) confine(t T, pid int) []hierarchy {
	t.Helper()
	membership, err := os.ReadFile("/proc/self/cgroup")
	must(t, err)
	hierarchies, err := findHierarchies(cgroupRoot, string(membership))
	must(t, err)
	name := m.cgroupName()
	var list strings.Builder
	for _, h := range hierarchies {
		fmt.Fprintln(&list, filepath.Join(h.Parent, name))
	}
	must(t, os.WriteFile(filepath.Join(m.dir, cgroupList), []byte(list.String()), 0o600))
	for _, h := range hierarchies {
		must(t, h.adopt(name, pid))
	}
	return hierarchies
}

func (m *Machine) cgroupName() string { return "kubeadm-vsphere-lab-" + filepath.Base(m.dir) }

// halt cuts the power: ending the first process of a PID namespace ends all the others.
func (m *Machine) halt() error {
	cmd := m.init.Swap(nil)
	if cmd == nil {
		return nil
	}
	list, ended := filepath.Join(m.dir, cgroupList), make(chan struct{})
	go func() { kill(cmd); close(ended) }()
	err := poll(2*time.Minute, func() error {
		select {
		case <-ended:
			return nil
		default:
			return errors.Join(fmt.Errorf("a process of %s outlasts the kill", m.Name), thawListedCgroups(list))
		}
	})
	if err != nil {
		return err
	}
	if err := os.Remove(m.enterScript()); err != nil {
		return err
	}
	return removeListedCgroups(list)
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func (m *Machine) running() bool { return m.init.Load() != nil }

func (m *Machine) pid() (int, error) {
	cmd := m.init.Load()
	if cmd == nil {
		return 0, fmt.Errorf("%s is powered off", m.Name)
	}
	return cmd.Process.Pid, nil
}
