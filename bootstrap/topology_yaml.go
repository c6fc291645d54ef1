package bootstrap

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Marshal returns the topology as YAML that LoadTopology reads back.
//
// It indents the JSON form itself. The YAML library would parse that again, which takes
// most of the time and memory of a large render, and fails on characters that a guest may report.
func (t *Topology) Marshal() ([]byte, error) {
	compact, err := json.Marshal(t)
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
		w.scalar()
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
			w.scalar()
			w.text, w.rest = append(w.text, ':'), w.rest[1:]
		}
		w.value(inner, opening == '[')
	}
	w.rest = w.rest[1:]
}

func (w *blockWriter) scalar() {
	end := len("{}")
	switch w.rest[0] {
	case '"':
		for end = 1; w.rest[end] != '"'; end++ {
			if w.rest[end] == '\\' {
				end++
			}
		}
		w.quote(w.rest[:end+1])
		w.rest = w.rest[end+1:]
		return
	case '{', '[':
	default:
		end = bytes.IndexAny(w.rest, ",]}")
	}
	w.text, w.rest = append(w.text, w.rest[:end]...), w.rest[end:]
}

var yamlWords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}

// quote writes a JSON string bare where YAML can take it for nothing else. Go's escapes are YAML's too.
func (w *blockWriter) quote(literal []byte) {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ/"
	text := string(literal[1 : len(literal)-1])
	if strings.Contains(text, `\`) {
		_ = json.Unmarshal(literal, &text) // it came from json.Marshal
	}
	plain := text != "" && strings.Contains(first, text[:1]) && strings.TrimLeft(text, first+"0123456789._-") == ""
	if plain && !slices.ContainsFunc(yamlWords, func(word string) bool { return strings.EqualFold(word, text) }) {
		w.text = append(w.text, text...)
	} else {
		w.text = strconv.AppendQuote(w.text, text)
	}
}
