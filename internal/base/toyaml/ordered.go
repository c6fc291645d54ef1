package toyaml

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Ordered encodes a struct by its JSON tags, in the order of its fields.
//
// It indents the JSON itself. For a topology of 5,000 nodes the YAML library needs many times the
// time and memory, and it escapes some characters differently than released bundles do.
func Ordered[T any](value *T) ([]byte, error) {
	compact, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	w := &blockWriter{rest: compact, text: make([]byte, 0, 2*len(compact))}
	w.value("", true)
	return append(w.text, '\n'), nil
}

// blockWriter turns the output of json.Marshal, which is valid and has no spaces, into block YAML.
type blockWriter struct{ rest, text []byte }

// value writes a value whose own lines have that indent. inline means that it continues the current line.
func (w *blockWriter) value(indent string, inline bool) {
	opening := w.rest[0]
	if opening != '{' && opening != '[' || w.rest[1] == '}' || w.rest[1] == ']' {
		if !inline {
			w.text = append(w.text, ' ')
		}
		w.scalar(indent)
		return
	}
	inner := indent + "  "
	for ; w.rest[0] == opening || w.rest[0] == ','; inline = false {
		w.rest = w.rest[1:]
		if !inline {
			w.text = append(append(w.text, '\n'), indent...)
		}
		if opening == '[' {
			w.text = append(w.text, "- "...)
		} else {
			w.key(indent)
		}
		w.value(inner, opening == '[')
	}
	w.rest = w.rest[1:]
}

func (w *blockWriter) key(indent string) {
	const maxImplicitKey = 1024 // a longer key needs YAML's explicit "? key" form
	start := len(w.text)
	w.scalar("")
	if len(w.text)-start >= maxImplicitKey {
		w.text = append(slices.Insert(w.text, start, '?', ' '), "\n"+indent...)
	}
	w.text, w.rest = append(w.text, ':'), w.rest[1:]
}

// scalar writes a single value. Without an indent it stays on one line.
func (w *blockWriter) scalar(indent string) {
	end := len("{}")
	switch w.rest[0] {
	case '"':
		for end = 1; w.rest[end] != '"'; end++ {
			if w.rest[end] == '\\' {
				end++
			}
		}
		w.quote(w.rest[:end+1], indent)
		w.rest = w.rest[end+1:]
		return
	case '{', '[':
	default:
		end = bytes.IndexAny(w.rest, ",]}")
	}
	w.text, w.rest = append(w.text, w.rest[:end]...), w.rest[end:]
}

// keywords are what some YAML reader takes for a boolean or null.
var keywords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}

// plainLines matches text that is safe as a literal block, such as the usual inline patch.
var plainLines = regexp.MustCompile(`^[!-~][ -~]*\n([ -~]*[!-~]\n)*$`)

// quote writes a JSON string.
func (w *blockWriter) quote(literal []byte, indent string) {
	text := string(literal[1 : len(literal)-1])
	if strings.Contains(text, `\`) {
		_ = json.Unmarshal(literal, &text) // it came from json.Marshal
		if indent != "" && plainLines.MatchString(text) {
			w.text = append(w.text, "|"+strings.ReplaceAll("\n"+strings.TrimSuffix(text, "\n"), "\n", "\n"+indent)...)
			return
		}
	}
	w.text = append(w.text, Scalar(text)...)
}

// Scalar writes any text as one string on one line, without quotes where YAML cannot read it as another type.
func Scalar(text string) string {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ/"
	plain := text != "" && strings.Contains(first, text[:1]) && strings.TrimLeft(text, first+"0123456789._-") == ""
	if plain && !slices.ContainsFunc(keywords, func(word string) bool { return strings.EqualFold(word, text) }) {
		return text
	}
	return strconv.Quote(text) // Go's escapes are valid in YAML
}
