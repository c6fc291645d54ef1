package lab

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// followShutdown does a hypervisor's part once a node has shut itself down: it boots it again, or reports its VM off.
func (n *Node) followShutdown(t T) {
	t.Helper()
	first := n.init.Load()
	if first == nil {
		return
	}
	var ended unix.Siginfo
	must(t, unix.Waitid(unix.P_PID, first.Process.Pid, &ended, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil))
	if ended.Signo == 0 {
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
