package remote

import "syscall"

// dieWithThread ends a process when the thread that starts it ends, as when this program is killed.
func dieWithThread(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGTERM }
