package bootstrap

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// marshalYAML indents the JSON form itself. The YAML library would parse that again, which takes
// most of the time and memory of a large render, and fails on characters that a guest may report.
func marshalYAML[T Cluster | Topology](value *T) ([]byte, error) {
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

// value writes a value whose own lines have that indent. With inline, its first one has been begun.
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
	const longestBare = 1024 // beyond it, YAML wants a question mark
	start := len(w.text)
	if w.scalar(""); len(w.text)-start >= longestBare {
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

var (
	yamlWords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
	// plainLines matches the usual inline patch.
	plainLines = regexp.MustCompile(`^[!-~][ -~]*\n([ -~]*[!-~]\n)*$`)
)

// quote writes a JSON string bare where YAML can take it for nothing else. Go's escapes are YAML's too.
func (w *blockWriter) quote(literal []byte, indent string) {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ/"
	text := string(literal[1 : len(literal)-1])
	if strings.Contains(text, `\`) {
		_ = json.Unmarshal(literal, &text) // it came from json.Marshal
		if indent != "" && plainLines.MatchString(text) {
			w.text = append(w.text, "|"+strings.ReplaceAll("\n"+strings.TrimSuffix(text, "\n"), "\n", "\n"+indent)...)
			return
		}
	}
	plain := text != "" && strings.Contains(first, text[:1]) && strings.TrimLeft(text, first+"0123456789._-") == ""
	if plain && !slices.ContainsFunc(yamlWords, func(word string) bool { return strings.EqualFold(word, text) }) {
		w.text = append(w.text, text...)
	} else {
		w.text = strconv.AppendQuote(w.text, text)
	}
}
