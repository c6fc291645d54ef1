//go:build !linux

package testport

import (
	"net"
	"net/netip"
	"testing"
)

// Reserve returns an address that is free now. Only Linux can hold a port for another socket to listen on.
func Reserve(t testing.TB) netip.AddrPort {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return netip.MustParseAddrPort(listener.Addr().String())
}
