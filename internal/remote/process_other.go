//go:build !linux

package remote

import "syscall"

// dieWithThread needs Linux. Elsewhere, the ssh of a killed run lasts as long as its command on the node.
func dieWithThread(*syscall.SysProcAttr) {}
