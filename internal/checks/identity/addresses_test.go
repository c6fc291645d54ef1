package identity

import (
	"net/netip"
	"strings"
	"testing"
)

func TestOnlyAnotherFirstAddressOrNoCommonFamilyIsAMove(t *testing.T) {
	parse := func(text string) (ips []netip.Addr) {
		for _, word := range strings.Fields(text) {
			ips = append(ips, netip.MustParseAddr(word))
		}
		return ips
	}
	for _, c := range []struct {
		have, planned string
		moves, kept   bool
	}{
		{"192.0.2.1", "192.0.2.1", false, true},
		{"192.0.2.1", "192.0.2.1 2001:db8::1", false, true},
		{"192.0.2.1 2001:db8::1", "192.0.2.1", false, true},
		{"192.0.2.1 198.51.100.1", "192.0.2.1", false, true},
		{"198.51.100.1 192.0.2.1", "192.0.2.1", true, false},
		{"192.0.2.1 2001:db8::2", "192.0.2.1 2001:db8::1", true, false},
		{"2001:db8::1", "192.0.2.1", true, false},
		{"", "192.0.2.1", false, false},
	} {
		have, planned := parse(c.have), parse(c.planned)
		if moves, kept := Moves(have, planned), KeptAddresses(have, planned); moves != c.moves || kept != c.kept {
			t.Errorf("from %v to %v: moves %t, kept %t; want %t, %t", have, planned, moves, kept, c.moves, c.kept)
		}
	}
}
