package term

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

// Progress tells a person what is going on. Everything written to it is cleaned.
// It is safe for concurrent use, and a nil Progress is silent.
type Progress struct {
	out      io.Writer
	terminal bool
	// size returns the terminal's columns and rows, or zeros if they are unknown.
	size func() (columns, rows int)

	mu      sync.Mutex
	drawn   int  // how many live lines are on the terminal; the cursor is on the last
	midLine bool // the last text had no line end
	// working holds the start of each piece of work that goes on. Only the latest is shown, as status.
	working []*time.Time
	status  string
	boards  []*Board
	// held is what boards had to say while a prompt was open.
	held string
}

// NewProgress returns a Progress on w, or w itself if it is one.
func NewProgress(w io.Writer) *Progress {
	if progress, ok := w.(*Progress); ok || w == nil {
		return progress
	}
	return &Progress{out: w, terminal: IsTerminal(w), size: func() (int, int) { return sizeOf(w) }}
}

// Write passes on another program's output.
func (p *Progress) Write(data []byte) (int, error) {
	if p == nil || len(data) == 0 {
		return len(data), nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	p.midLine = data[len(data)-1] != '\n'
	_, err := io.WriteString(p.out, Clean(strings.ReplaceAll(string(data), "\r\n", "\n")))
	p.status = ""
	p.redraw()
	return len(data), err
}

// Printf prints a line.
func (p *Progress) Printf(format string, args ...any) { _, _ = fmt.Fprintf(p, format+"\n", args...) }

// EndPrompt ends a question's line, unless the terminal has echoed the answer's line end.
func (p *Progress) EndPrompt(echoed bool) {
	if !echoed {
		p.Printf("")
	} else if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.midLine = false
		p.redraw()
	}
}

// Working shows, from the first second on, that work goes on: as a ticking status
// line on a terminal, and elsewhere as a plain line now and then. Call done at its end.
func (p *Progress) Working(what string) (done func()) {
	if p == nil {
		return func() {}
	}
	const first, plainInterval = time.Second, 15 * time.Second
	start, stop := time.Now(), make(chan struct{})
	p.mu.Lock()
	p.working = append(p.working, &start)
	p.mu.Unlock()
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for wait := first; ; {
			select {
			case <-stop:
				return
			case <-time.After(wait):
			}
			status := fmt.Sprintf("%s ... %s", Line(what), time.Since(start).Round(time.Second))
			p.show(&start, status)
			if !p.terminal {
				wait = plainInterval
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stop)
		ticking.Wait()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.status = ""
		p.redraw()
		p.working = slices.DeleteFunc(p.working, func(other *time.Time) bool { return other == &start })
	})
}

func (p *Progress) show(work *time.Time, status string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.midLine: // never write over a prompt
	case work != p.working[len(p.working)-1]:
	case p.terminal:
		p.status = status
		p.redraw()
	default:
		_, _ = io.WriteString(p.out, status+"\n")
	}
}

// Count words a number of things: "1 node", "3 nodes".
func Count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
