package testbin

import "syscall"

// dieWithParent ends a server when a time-out or a kill ends the test before its clean-up can run.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
