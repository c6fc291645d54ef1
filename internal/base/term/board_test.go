package term

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// screen is a stand-in for a terminal. It knows the sequences that a Progress sends.
type screen struct{ sent strings.Builder }

func (s *screen) String() string {
	lines := []string{""}
	for text := s.sent.String(); text != ""; {
		last := len(lines) - 1
		switch {
		case strings.HasPrefix(text, "\r\x1b[K"):
			lines[last], text = "", text[4:]
		case strings.HasPrefix(text, "\x1b[A\x1b[K"):
			lines, text = append(lines[:last-1], ""), text[6:]
		case text[0] == '\n':
			lines, text = append(lines, ""), text[1:]
		default:
			lines[last], text = lines[last]+text[:1], text[1:]
		}
	}
	return strings.Join(lines, "\n")
}

func (s *screen) shows(t *testing.T, want string) {
	t.Helper()
	synctest.Wait()
	if got := s.String(); got != want {
		t.Errorf("the screen shows\n%s\nwant\n%s", got, want)
	}
}

func newScreen(columns, rows int) (*screen, *Progress) {
	s := &screen{}
	return s, &Progress{out: &s.sent, terminal: true, size: func() (int, int) { return columns, rows }}
}

func TestBoardStaysBelowLastingLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, progress := newScreen(80, 24)
		board := progress.Board()
		board.Set("cp-1", "init")
		time.Sleep(3 * time.Second)
		board.Set("w-1", "prepare")
		board.Set("cp-1", "verify\x1b[2J\n")
		progress.Printf("a remark")
		done := progress.Working("Reading")
		time.Sleep(2 * time.Second)
		s.shows(t, "a remark\ncp-1  verify\\u001b[2J\\u000a (5s)\nw-1   prepare (2s)\nReading ... 2s")
		done()
		board.Done("cp-1", "Ready")
		s.shows(t, "a remark\ncp-1: Ready\nw-1  prepare (2s)")
		board.Close()
		board.Close()
		board.Set("w-2", "too late")
		s.shows(t, "a remark\ncp-1: Ready\n")
	})
}

func TestBoardFitsTheTerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, progress := newScreen(24, 4)
		board := progress.Board()
		defer board.Close()
		board.Set("w-1", "installing containerd and kubeadm")
		board.Set("w-2", "仮想マシンを待っています")
		board.Set("w-3", "join")
		s.shows(t, "w-1  installing... (0s)\nw-2  仮想マシン... (0s)\nw-3  join (0s)")
		board.Set("w-4", "join")
		board.Set("w-5", "join")
		s.shows(t, "w-1  installing... (0s)\nw-2  仮想マシン... (0s)\nand 3 more")
	})
}

func TestBoardWaitsForAPrompt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, progress := newScreen(80, 24)
		board := progress.Board()
		defer board.Close()
		board.Set("w-1", "join")
		board.Set("w-2", "join")
		_, _ = io.WriteString(progress, "Trust this key? ")
		board.Done("w-1", "Ready")
		time.Sleep(2 * time.Second)
		s.shows(t, "Trust this key? ")
		s.sent.WriteString("y\n")
		progress.EndPrompt(true)
		s.shows(t, "Trust this key? y\nw-1: Ready\nw-2  join (2s)")
	})
}

func TestBoardPrintsPlainLinesElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		board := NewProgress(&out).Board()
		board.Set("w-1", "join")
		board.Set("w-1", "join")
		board.Set("w-2", "join")
		time.Sleep(20 * time.Second)
		board.Set("w-2", "verify")
		time.Sleep(15 * time.Second)
		board.Done("w-1", "Ready")
		board.Done("w-2", "")
		time.Sleep(time.Minute)
		board.Close()
		if want := "w-1: join\nw-2: join\nw-2: verify\nw-1: join ... 30s\nw-1: Ready\n"; out.String() != want {
			t.Errorf("got %q, want %q", &out, want)
		}
	})
}

func TestBoardKeepsEveryOutcomeOfConcurrentNodes(t *testing.T) {
	s, progress := newScreen(80, 10)
	board := progress.Board()
	var nodes sync.WaitGroup
	for i := range 100 {
		nodes.Go(func() {
			board.Set(fmt.Sprint("w-", i), "join")
			board.Done(fmt.Sprint("w-", i), "Ready")
		})
	}
	nodes.Wait()
	board.Close()
	if got := s.String(); strings.Count(got, ": Ready\n") != 100 || strings.Contains(got, "join") {
		t.Errorf("the screen shows\n%s", got)
	}
}

func TestNilProgressHasANilBoard(t *testing.T) {
	board := NewProgress(nil).Board()
	board.Set("w-1", "join")
	board.Done("w-1", "Ready")
	board.Close()
	if board != nil {
		t.Errorf("got %v", board)
	}
}
