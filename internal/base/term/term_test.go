package term

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTextCannotActOnATerminal(t *testing.T) {
	const hostile = "vm\x1b]0;x\a\u009b\u202e\r\n\tZürich"
	if got, want := Clean(hostile), `vm\u001b]0;x\u0007\u009b\u202e\u000d`+"\n\tZürich"; got != want {
		t.Errorf("Clean: got %q, want %q", got, want)
	}
	var table strings.Builder
	Table(&table, []string{"A", "B"}, [][]string{{"one\ttwo\nthree", "x"}})
	if strings.Count(table.String(), "\n") != 2 || !strings.Contains(table.String(), `one\u0009two\u000athree`) {
		t.Errorf("a cell broke the table:\n%s", table.String())
	}
}

func TestProgressShowsFromTheFirstSecond(t *testing.T) {
	for _, c := range []struct {
		terminal bool
		lasts    time.Duration
		want     string
	}{
		{false, 900 * time.Millisecond, ""},
		{false, 17 * time.Second, "Reading ... 1s\nReading ... 16s\n"},
		{true, 2500 * time.Millisecond, "Reading ... 1s\r\x1b[KReading ... 2s\r\x1b[K"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			done := (&Progress{out: &out, terminal: c.terminal}).Working("Reading")
			time.Sleep(c.lasts)
			done()
			if out.String() != c.want {
				t.Errorf("%+v: got %q", c, out.String())
			}
		})
	}
}
