package term

import (
	"os"
	"strings"
	"testing"
)

func TestColourNeedsATerminalAndNoNOCOLOR(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	if got := Paint(terminal, Red, "x") + Paint(&strings.Builder{}, Red, "y"); got != "\x1b[31mx\x1b[0my" {
		t.Errorf("got %q", got)
	}
	t.Setenv("NO_COLOR", "1")
	if got := Paint(terminal, Red, "x"); got != "x" {
		t.Errorf("with NO_COLOR: got %q", got)
	}
}
