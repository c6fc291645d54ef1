package lists

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestResultsKeepOrderAndLeaveTheInputAlone(t *testing.T) {
	words := []string{"b c", "a", "b c"}
	for name, c := range map[string]struct{ got, want []string }{
		"Map":               {Map(words, strings.ToUpper), []string{"B C", "A", "B C"}},
		"Map of none":       {Map([]string{}, strings.ToUpper), nil},
		"FlatMap":           {FlatMap(words, strings.Fields), []string{"b", "c", "a", "b", "c"}},
		"FlatMap to none":   {FlatMap([]string{" "}, strings.Fields), nil},
		"Filter":            {Filter(words, func(word string) bool { return word != "a" }), []string{"b c", "b c"}},
		"Filter to none":    {Filter(words, func(string) bool { return false }), nil},
		"Union":             {Union([]string{"z", "a"}, words...), []string{"z", "a", "b c"}},
		"SortedSet":         {SortedSet(words), []string{"a", "b c"}},
		"SortedSet of none": {SortedSet([]string{}), nil},
		"the input":         {words, []string{"b c", "a", "b c"}},
	} {
		if diff := cmp.Diff(c.want, c.got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestJoinUsesTheStringMethod(t *testing.T) {
	if got := Join([]netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.IPv6Loopback()}, ","); got != "192.0.2.1,::1" {
		t.Errorf("got %q", got)
	}
}
