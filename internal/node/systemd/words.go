package systemd

import (
	"strconv"
	"strings"
)

// word is one word of a line.
type word struct {
	// value is without quotes and escapes.
	value text
	// written is the word as it stands in the line, and gap is the space that parts it from a neighbour.
	written, gap text
}

// escapes says what a backslash does.
type escapes int

const (
	// literalEscapes keep the next character as it is, as in the value of a $VARIABLE.
	literalEscapes escapes = iota
	// cEscapes are \n, \x41 and so on, as in a unit file.
	cEscapes
)

// splitWords splits at spaces outside quotes. closed is false if the last word leaves a quote open.
func splitWords(line text, style escapes) (words []word, closed bool) {
	var quote byte
	for i := 0; ; {
		previous := i
		for i < line.len() && isSpace(line.bytes[i]) {
			i++
		}
		if i == line.len() {
			return words, quote == 0
		}
		start, next := i, word{gap: line.slice(previous, i)}
		for i < line.len() && (quote != 0 || !isSpace(line.bytes[i])) {
			length := 1
			switch b := line.bytes[i]; {
			case b == '\\':
				length = next.value.addEscape(line, i, style)
			case b == quote && quote != 0:
				quote = 0
			case quote == 0 && isOneOf(b, `"'`):
				quote = b
			default:
				next.value.add(b, line, i, i+1)
			}
			i += length
		}
		next.written = line.slice(start, i)
		if len(words) == 1 && words[0].gap.len() == 0 {
			words[0].gap = next.gap
		}
		words = append(words, next)
	}
}

// addEscape decodes the escape that starts at line[i] and returns its length.
func (t *text) addEscape(line text, i int, style escapes) int {
	const longest = len(`\U0010ffff`)
	if i+1 == line.len() {
		return 1
	}
	rest := string(line.bytes[i:min(i+longest, line.len())])
	decoded, length := rest[1:2], 2
	if style == cEscapes && !isOneOf(rest[1], `"'`) {
		switch r, multibyte, tail, err := strconv.UnquoteChar(rest, 0); {
		case rest[1] == 's':
			decoded = " "
		case err != nil:
			decoded = rest[:2]
		case multibyte:
			decoded, length = string(r), len(rest)-len(tail)
		default:
			decoded, length = string([]byte{byte(r)}), len(rest)-len(tail)
		}
	}
	for _, b := range []byte(decoded) {
		t.add(b, line, i, i+length)
	}
	return length
}

// resolveSpecifiers replaces %% and the unit's names. Those that depend on the running machine, such as %H, stay.
func resolveSpecifiers(t text, unit string) text {
	short := strings.TrimSuffix(unit, ".service")
	meanings := map[byte]string{'%': "%", 'n': unit, 'N': short, 'p': short}
	var resolved text
	for i := 0; i < t.len(); i++ {
		if t.bytes[i] != '%' || i+1 == t.len() || meanings[t.bytes[i+1]] == "" {
			resolved.add(t.bytes[i], t, i, i+1)
			continue
		}
		for _, b := range []byte(meanings[t.bytes[i+1]]) {
			resolved.add(b, t, i, i+2)
		}
		i++
	}
	return resolved
}
