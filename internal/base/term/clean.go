// Package term writes to people: text that cannot act on a terminal, colour, and progress.
package term

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Clean spells out control and direction characters, so that text from vCenter,
// a guest or a file cannot act on a terminal. Line ends and tabs stay.
func Clean(text string) string { return escape(text, "\n\t") }

// Line cleans text for one table cell or one line: unlike Clean, it spells out line ends and tabs too.
func Line(text string) string { return escape(text, "") }

func escape(text, kept string) string {
	var cleaned strings.Builder
	for _, r := range text {
		switch {
		case !unicode.IsControl(r) && !unicode.Is(unicode.Bidi_Control, r), strings.ContainsRune(kept, r):
			cleaned.WriteRune(r)
		default:
			fmt.Fprintf(&cleaned, `\u%04x`, r)
		}
	}
	return cleaned.String()
}

// Cleaning returns a writer that passes everything through Clean.
func Cleaning(w io.Writer) io.Writer { return cleaningWriter{w} }

type cleaningWriter struct{ io.Writer }

func (w cleaningWriter) Write(data []byte) (int, error) {
	_, err := io.WriteString(w.Writer, Clean(string(data)))
	return len(data), err
}

// IsTerminal reports whether w is a terminal that can redraw a line.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Color is an ANSI colour.
type Color int

// The colours in use.
const (
	Red    Color = 31
	Yellow Color = 33
	Cyan   Color = 36
)

// Paint colours text that is bound for w, if w is a terminal and NO_COLOR is not set.
func Paint(w io.Writer, color Color, text string) string {
	if !IsTerminal(w) || os.Getenv("NO_COLOR") != "" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", color, text)
}
