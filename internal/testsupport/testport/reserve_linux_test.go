package testport

import (
	"errors"
	"net"
	"syscall"
	"testing"
)

func TestAReservedPortServesAndThenRefuses(t *testing.T) {
	listener := Listen(t)
	connection, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(connection.Close(), listener.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := net.Dial("tcp", listener.Addr().String()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("after the listener is closed: got %v, want a refusal", err)
	}
}

// At these numbers, ports that were merely found free come up again dozens of times.
func TestTheKernelNeverPicksAReservedPort(t *testing.T) {
	reserved := map[string]bool{}
	for range 200 {
		reserved[Reserve(t).String()] = true
	}
	for range 2000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		if reserved[listener.Addr().String()] {
			t.Errorf("%s was given out again", listener.Addr())
		}
		_ = listener.Close()
	}
}
