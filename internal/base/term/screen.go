package term

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

// The size that is assumed of a terminal that does not tell its own.
const defaultColumns, defaultRows = 80, 24

func sizeOf(w io.Writer) (columns, rows int) {
	if file, ok := w.(*os.File); ok {
		columns, rows, _ = term.GetSize(int(file.Fd())) // zeros on failure
	}
	return columns, rows
}

// redraw prints the held lines, and puts the live lines below them. It leaves an open prompt alone. The caller holds p.mu.
func (p *Progress) redraw() {
	if p.midLine {
		return
	}
	var live []string
	if p.terminal {
		live = p.liveLines()
	}
	// One write, so that the lines do not flicker.
	text := eraseLines(p.drawn) + p.held + strings.Join(live, "\n")
	p.drawn, p.held = len(live), ""
	if text != "" {
		_, _ = io.WriteString(p.out, text)
	}
}

func (p *Progress) erase() {
	if p.drawn > 0 {
		_, _ = io.WriteString(p.out, eraseLines(p.drawn))
		p.drawn = 0
	}
}

func eraseLines(count int) string {
	if count == 0 {
		return ""
	}
	return "\r\x1b[K" + strings.Repeat("\x1b[A\x1b[K", count-1)
}

// liveLines fits the boards and the status line to the terminal. A line that wraps or scrolls off could not be erased.
func (p *Progress) liveLines() []string {
	var columns, rows int
	if p.size != nil {
		columns, rows = p.size()
	}
	columns, rows = cmp.Or(columns, defaultColumns)-1, max(cmp.Or(rows, defaultRows)-1, 1)

	var busy []*boardLine
	for _, board := range p.boards {
		busy = append(busy, board.busy...)
	}
	var last []string
	if p.status != "" && (rows > 1 || len(busy) == 0) {
		last = []string{cut(p.status, columns)}
	}
	if room := rows - len(last); len(busy) > room {
		more := fmt.Sprintf("and %d more", len(busy)-room+1)
		busy, last = busy[:room-1], append([]string{cut(more, columns)}, last...)
	}
	return append(alignLines(busy, columns), last...)
}

// cut shortens text to that many columns.
func cut(text string, columns int) string {
	if columnsOf(text) <= columns {
		return text
	}
	ellipsis := strings.Repeat(".", min(3, max(columns, 0)))
	used := len(ellipsis)
	for i, r := range text {
		used += columnsOf(string(r))
		if used > columns {
			return text[:i] + ellipsis
		}
	}
	return text
}

func columnsOf(text string) (columns int) {
	for _, r := range text {
		columns++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns++
		}
	}
	return columns
}
