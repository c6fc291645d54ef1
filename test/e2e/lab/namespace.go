package lab

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// inNamespace calls do on a thread that is in the machine's "net" namespace, or makes children in its "pid" one.
func (m *Machine) inNamespace(kind string, do func() error) error {
	pid, err := m.pid()
	if err != nil {
		return err
	}
	return m.inNamespaceOf(pid, kind, do)
}

// inNamespaceOf is inNamespace for a machine that is still booting.
func (m *Machine) inNamespaceOf(pid int, kind string, do func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/" + kind)
	if err != nil {
		return err
	}
	defer home.Close()
	target, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
	if err != nil {
		return err
	}
	defer target.Close()

	if err := unix.Setns(int(target.Fd()), 0); err != nil {
		return fmt.Errorf("entering the %s namespace of %s: %w", kind, m.Name, err)
	}
	// The thread must come home rather than end: the machines that it once started would die with it.
	defer func() {
		if err := unix.Setns(int(home.Fd()), 0); err != nil {
			panic(fmt.Sprintf("leaving the %s namespace of %s: %v", kind, m.Name, err))
		}
	}()
	return do()
}
