package testport

import (
	"errors"
	"net/netip"
	"syscall"
	"testing"
)

// Reserve returns an address on which a Go program can listen until the test ends.
//
// It holds a socket that is bound and does not listen. The kernel then never picks that port by itself, but lets a
// server that names it listen there if both sockets have SO_REUSEADDR, as Go's listeners do.
func Reserve(t testing.TB) netip.AddrPort {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(socket) })

	loopback := [4]byte{127, 0, 0, 1}
	bindErr := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: loopback})
	shareErr := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	bound, nameErr := syscall.Getsockname(socket)
	if err := errors.Join(bindErr, shareErr, nameErr); err != nil {
		t.Fatal(err)
	}
	return netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(bound.(*syscall.SockaddrInet4).Port))
}
