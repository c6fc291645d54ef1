package lab

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// followShutdown does a hypervisor's part once a node has shut itself down: it boots it again, or reports its VM off.
func (n *Node) followShutdown(t T) {
	t.Helper()
	first := n.endedInit(t)
	if first == nil {
		return
	}
	n.Crash(t)
	// In a PID namespace, a reboot ends the first process with SIGHUP, and a power-off with SIGINT.
	if first.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGHUP {
		n.start(t)
	} else {
		n.PowerOff(t)
	}
}

// endedInit returns the node's first process if that has ended by itself.
func (n *Node) endedInit(t T) *exec.Cmd {
	t.Helper()
	n.power.Lock()
	defer n.power.Unlock()
	first := n.init.Load()
	if first == nil {
		return nil
	}
	var ended unix.Siginfo
	must(t, unix.Waitid(unix.P_PID, first.Process.Pid, &ended, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil))
	if ended.Signo == 0 {
		return nil
	}
	return first
}
