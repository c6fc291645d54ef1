package term

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// remindAfter is how long a node's status may stand before plain output repeats it.
	remindAfter = 30 * time.Second
	// mostReminders bounds the lines of one reminder.
	mostReminders = 8
)

// Board shows what each busy node is doing: on a terminal as a line that is redrawn in place, and elsewhere as a plain
// line for each change. It is safe for concurrent use, and a nil Board is silent.
//
// While a node is busy, write to the terminal only through the Board's Progress.
type Board struct {
	progress *Progress
	stop     chan struct{}
	ticking  sync.WaitGroup

	// The Progress's mutex guards these.
	busy   []*boardLine // the one that has been busy longest comes first
	closed bool
}

type boardLine struct {
	name, status string
	// since is when the node became busy, and printed when plain output last named it.
	since, printed time.Time
}

func (l *boardLine) elapsed() string { return time.Since(l.since).Round(time.Second).String() }

// Board returns a new board. Close it afterwards.
func (p *Progress) Board() *Board {
	if p == nil {
		return nil
	}
	b := &Board{progress: p, stop: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.boards = append(p.boards, b)
	b.ticking.Go(b.tick)
	return b
}

// Set says what a node is doing now. The node is busy from its first Set until Done.
func (b *Board) Set(name, status string) {
	if b == nil {
		return
	}
	name, status = Line(name), Line(status)
	p := b.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(b.busy, func(l *boardLine) bool { return l.name == name })
	if b.closed || i >= 0 && b.busy[i].status == status {
		return
	}
	if i < 0 {
		i, b.busy = len(b.busy), append(b.busy, &boardLine{name: name, since: time.Now()})
	}
	b.busy[i].status, b.busy[i].printed = status, time.Now()
	if !p.terminal {
		p.held += name + ": " + status + "\n"
	}
	p.redraw()
}

// Done ends a node's live line with a lasting one, "name: outcome". An empty outcome leaves none.
func (b *Board) Done(name, outcome string) {
	if b == nil {
		return
	}
	name = Line(name)
	p := b.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	b.busy = slices.DeleteFunc(b.busy, func(l *boardLine) bool { return l.name == name })
	if outcome != "" {
		p.held += name + ": " + Line(outcome) + "\n"
	}
	p.redraw()
}

// Close takes the live lines off the terminal. It may be called more than once.
func (b *Board) Close() {
	if b == nil {
		return
	}
	p := b.progress
	p.mu.Lock()
	if !b.closed {
		close(b.stop)
	}
	b.closed, b.busy = true, nil
	p.boards = slices.DeleteFunc(p.boards, func(other *Board) bool { return other == b })
	p.redraw()
	p.mu.Unlock()
	b.ticking.Wait()
}

func (b *Board) tick() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for p := b.progress; ; {
		select {
		case <-b.stop:
			return
		case <-ticker.C:
		}
		p.mu.Lock()
		if !p.terminal && !p.midLine {
			p.held += b.reminder()
		}
		if len(b.busy) > 0 {
			p.redraw()
		}
		p.mu.Unlock()
	}
}

// reminder names the nodes of which nothing has been said for a while.
func (b *Board) reminder() string {
	var text strings.Builder
	due := 0
	for _, line := range b.busy {
		if time.Since(line.printed) < remindAfter {
			continue
		}
		line.printed = time.Now()
		due++
		if due <= mostReminders {
			fmt.Fprintf(&text, "%s: %s ... %s\n", line.name, line.status, line.elapsed())
		}
	}
	if due > mostReminders {
		fmt.Fprintf(&text, "and %d more\n", due-mostReminders)
	}
	return text.String()
}

// alignLines lays out live lines. A status gives way before the elapsed time does.
func alignLines(lines []*boardLine, columns int) []string {
	longest := 0
	for _, line := range lines {
		longest = max(longest, columnsOf(line.name))
	}
	var aligned []string
	for _, line := range lines {
		text := line.name + strings.Repeat(" ", longest-columnsOf(line.name)+2) + line.status
		elapsed := " (" + line.elapsed() + ")"
		aligned = append(aligned, cut(cut(text, columns-len(elapsed))+elapsed, columns))
	}
	return aligned
}
