package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

var jsonStart = regexp.MustCompile(`^\s*\{\s*"`)

// StartsAsJSON reports whether text starts like a JSON object. YAML can too.
func StartsAsJSON(text []byte) bool { return jsonStart.Match(text) }

// ErrOtherType says that the next value of a JSONStream is not of the type that was asked for.
var ErrOtherType = errors.New("the value is of another type")

// JSONStream reads JSON piece by piece, within the limits on shape. An error never quotes the text, which may hold a password.
// The functions that Documents, Object and List call must each read one value.
type JSONStream struct {
	name      string
	lines     *lineCounter
	decoder   *json.Decoder
	depth     int
	malformed bool
}

// NewJSONStream reads UTF-8 text. name is what a problem calls it.
func NewJSONStream(name string, text io.Reader) *JSONStream {
	lines := &lineCounter{Reader: text}
	return &JSONStream{name: name, lines: lines, decoder: json.NewDecoder(lines)}
}

// Malformed reports whether reading has failed because the text is no JSON.
func (s *JSONStream) Malformed() bool { return s.malformed }

// Documents calls read for each value at the top, of which there may be several.
func (s *JSONStream) Documents(read func() error) error {
	if err := s.each(read); err != nil {
		return err
	}
	if _, err := s.decoder.Token(); !errors.Is(err, io.EOF) {
		return s.failure(err)
	}
	return nil
}

// Object calls read for each key of the next value.
func (s *JSONStream) Object(read func(key string) error) error {
	return s.container('{', func() error {
		token, err := s.decoder.Token()
		key, isKey := token.(string)
		if !isKey {
			return s.failure(err)
		}
		return read(key)
	})
}

// List calls read for each item of the next value.
func (s *JSONStream) List(read func() error) error { return s.container('[', read) }

// container takes null for an empty one.
func (s *JSONStream) container(opening json.Delim, read func() error) error {
	switch token, err := s.decoder.Token(); {
	case err != nil:
		return s.failure(err)
	case token == nil:
		return nil
	case token != opening:
		return ErrOtherType
	}
	s.depth++
	if err := s.each(read); err != nil {
		return err
	}
	s.depth--
	if _, err := s.decoder.Token(); err != nil {
		return s.failure(err)
	}
	return nil
}

func (s *JSONStream) each(read func() error) error {
	for count := 1; s.decoder.More(); count++ {
		if count > maxItems {
			return s.problem(tooLong, fixShape)
		}
		if err := read(); err != nil {
			return err
		}
	}
	return nil
}

// Value returns the next value, without the space between its parts.
func (s *JSONStream) Value() (json.RawMessage, error) {
	var value json.RawMessage
	if err := s.decoder.Decode(&value); err != nil {
		return nil, s.failure(err)
	}
	value, exceeded := compact(value, maxDepth-s.depth)
	switch {
	case exceeded != "":
		return nil, s.problem(exceeded, fixShape)
	case !utf8.Valid(value):
		return nil, s.problem(notText, fixNotText)
	}
	return value, nil
}

// compact takes the space out of valid JSON, in place, or says which limit it exceeds.
func compact(value []byte, levels int) (_ []byte, exceeded string) {
	kept := value[:0]
	var commas []int // of each list and object that is open
	var quoted, escaped bool
	for _, char := range value {
		switch {
		case escaped:
			escaped = false
		case quoted:
			quoted, escaped = char != '"', char == '\\'
		case char <= ' ':
			continue
		case char == '"':
			quoted = true
		case char == '[' || char == '{':
			commas = append(commas, 0)
			if len(commas) > levels {
				return nil, tooDeep
			}
		case char == ']' || char == '}':
			commas = commas[:len(commas)-1]
		case char == ',':
			commas[len(commas)-1]++
			if commas[len(commas)-1] >= maxItems {
				return nil, tooLong
			}
		}
		kept = append(kept, char)
	}
	return kept, ""
}

func (s *JSONStream) failure(err error) error {
	switch {
	case diag.IsInput(err):
		return err
	case err != nil && strings.Contains(err.Error(), "exceeded max depth"): // the parser's own, higher limit
		return s.problem(tooDeep, fixShape)
	}
	s.malformed = true
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return s.problem("is JSON that is cut short", "make the file again, and see that the disk has room for it")
	}
	return s.problem("is not valid JSON, here or in the value that starts here",
		"keep only the JSON in this file; `jq . FILE` shows the fault")
}

// problem is at the line up to which the decoder has taken the text.
func (s *JSONStream) problem(message, fix string) error {
	ahead := &lineCounter{Reader: s.decoder.Buffered()}
	_, _ = io.Copy(io.Discard, ahead) // it is in memory
	return diag.Problems{{File: s.name, Line: 1 + s.lines.count - ahead.count, Message: message, Fix: fix}}
}

type lineCounter struct {
	io.Reader
	count int
}

// Read fills the buffer: the decoder scans a run of spaces from its start again after each read.
func (c *lineCounter) Read(buffer []byte) (int, error) {
	n, err := io.ReadFull(c.Reader, buffer)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil // the next read gives io.EOF
	}
	c.count += bytes.Count(buffer[:n], []byte("\n"))
	return n, err
}
