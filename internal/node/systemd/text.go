package systemd

import (
	"slices"
	"strings"
)

// span is a range of bytes in a file.
type span struct{ start, end int }

// text is decoded text that remembers which bytes of its file each byte came
// from, so that a word can be edited however deeply it is quoted.
type text struct {
	bytes []byte
	from  []span
}

func fileText(content []byte) text {
	from := make([]span, len(content))
	for i := range from {
		from[i] = span{i, i + 1}
	}
	return text{content, from}
}

func (t text) String() string { return string(t.bytes) }

func (t text) len() int { return len(t.bytes) }

func (t text) slice(start, end int) text {
	return text{t.bytes[start:end:end], t.from[start:end:end]}
}

// add appends b, which stands for the bytes start to end of source.
func (t *text) add(b byte, source text, start, end int) {
	t.bytes = append(t.bytes, b)
	t.from = append(t.from, span{source.from[start].start, source.from[end-1].end})
}

func (t *text) append(other text) {
	t.bytes = append(t.bytes, other.bytes...)
	t.from = append(t.from, other.from...)
}

// cut splits the text at the first separator.
func (t text) cut(separator byte) (before, after text, found bool) {
	i := slices.Index(t.bytes, separator)
	if i < 0 {
		return t, text{}, false
	}
	return t.slice(0, i), t.slice(i+1, t.len()), true
}

func (t text) trimSpace() text {
	start, end := 0, t.len()
	for start < end && isSpace(t.bytes[start]) {
		start++
	}
	for end > start && isSpace(t.bytes[end-1]) {
		end--
	}
	return t.slice(start, end)
}

func isSpace(b byte) bool { return b == ' ' || b == '\t' || isNewline(b) }

func isNewline(b byte) bool { return b == '\n' || b == '\r' }

func isOneOf(b byte, set string) bool { return strings.IndexByte(set, b) >= 0 }
