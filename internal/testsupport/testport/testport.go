// Package testport gives tests loopback ports that no other test can be given.
//
// A port that was found free and then closed can go to any process's next listener or connection, and the tests of
// several packages run at once.
package testport

import (
	"net"
	"testing"
)

// Listen listens on a reserved port, so that connections are refused once the listener is closed.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", Reserve(t).String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}
