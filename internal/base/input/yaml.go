package input

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// Document is one document of a YAML or JSON file.
type Document struct {
	File string
	Root *yaml.Node
}

// Documents parses YAML or JSON text and leaves out empty documents. An error never quotes the text, which may hold a password.
func Documents(name string, data []byte) ([]Document, error) {
	data, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	var documents []Document
	limits := shapeLimits{}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, diag.Problems{syntaxProblem(name, data, err)}
		}
		if len(node.Content) == 0 || isNull(node.Content[0]) {
			continue
		}
		if message := limits.exceeded(node.Content[0], 1, false); message != "" {
			return nil, diag.Problems{{File: name, Line: node.Content[0].Line, Message: message, Fix: fixShape}}
		}
		documents = append(documents, Document{File: name, Root: node.Content[0]})
	}
}

// OneDocument parses a file that must hold exactly one document.
func OneDocument(name string, data []byte) (Document, error) {
	documents, err := Documents(name, data)
	switch {
	case err != nil:
		return Document{}, err
	case len(documents) == 0:
		return Document{}, diag.Problems{{File: name, Message: "is empty", Fix: fixWrongFile}}
	case len(documents) > 1:
		return Document{}, diag.Problems{{
			File:    name,
			Line:    documents[1].Root.Line,
			Message: "holds a second YAML document",
			Fix:     "keep one document in this file",
		}}
	}
	return documents[0], nil
}

var (
	syntaxLine    = regexp.MustCompile(`^yaml: line (\d+): `)
	unknownAnchor = regexp.MustCompile(`unknown anchor '.*' referenced`)
)

func syntaxProblem(name string, data []byte, err error) diag.Problem {
	problem := diag.Problem{File: name, Fix: "correct the YAML: check the indentation, and quote values that hold : # * & or brackets"}
	message := err.Error()
	if strings.Contains(message, "exceeded max depth") { // the parser's own, higher limit
		return diag.Problem{File: name, Message: tooDeep, Fix: fixShape}
	}
	if match := syntaxLine.FindStringSubmatch(message); match != nil {
		problem.Line, _ = strconv.Atoi(match[1])
		message = message[len(match[0]):]
	}
	message = unknownAnchor.ReplaceAllString(strings.TrimPrefix(message, "yaml: "), "a value starts with *, which makes it an alias")
	problem.Message = "is not valid YAML: " + message

	// The parser reports the line before or after the fault as often as the line itself.
	for i, line := range strings.Split(string(data), "\n") {
		if fix := copyPasteFix(line); fix != "" && (problem.Line == 0 || i+2 >= problem.Line && i <= problem.Line) {
			problem.Line, problem.Fix = i+1, fix
			break
		}
	}
	return problem
}

// copyPasteFix returns the fix for what an editor or a web page has put into a line, if anything.
func copyPasteFix(line string) string {
	switch indent := line[:len(line)-len(strings.TrimLeft(line, " \t\u00a0"))]; {
	case strings.Contains(indent, "\t"):
		return "indent with spaces; YAML allows no tab there"
	case strings.Contains(indent, "\u00a0"), strings.Contains(line, ":\u00a0"), strings.Contains(line, "-\u00a0"):
		return "replace the line's no-break spaces (U+00A0), which come from copying out of a web page, with plain ones"
	case strings.HasPrefix(line, "```"):
		return "remove the lines with ```, which belong to the page that the text was copied from"
	}
	return ""
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	for node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return node
}

// entry is a key of a mapping and its value.
type entry struct {
	key   *yaml.Node
	value *yaml.Node
}

// entries lists a mapping's own keys, then those that << merges in and it does not set itself.
func entries(mapping *yaml.Node) []entry {
	var own, merged []entry
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := resolve(mapping.Content[i]), resolve(mapping.Content[i+1])
		switch {
		case key.ShortTag() != "!!merge":
			own = append(own, entry{key, value})
		case value.Kind == yaml.SequenceNode:
			for _, source := range value.Content {
				merged = append(merged, entries(resolve(source))...)
			}
		default:
			merged = append(merged, entries(value)...)
		}
	}
	if len(merged) == 0 {
		return own
	}
	seen := map[string]bool{}
	for _, e := range own {
		seen[e.key.Value] = true
	}
	for _, e := range merged {
		if !seen[e.key.Value] {
			own, seen[e.key.Value] = append(own, e), true
		}
	}
	return own
}

// Entries yields the keys and values of a mapping, with aliases and merges resolved. Any other node has none.
func Entries(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node = resolve(node); node.Kind != yaml.MappingNode {
			return
		}
		for _, e := range entries(node) {
			if !yield(e.key, e.value) {
				return
			}
		}
	}
}

// Get returns the text of a top-level scalar, such as kind, or the empty string.
func (d Document) Get(key string) string {
	if value := d.lookUp(key); value != nil {
		return value.Value
	}
	return ""
}

// Has reports whether a field is there, even without a value.
func (d Document) Has(field string) bool {
	_, found := d.find(field)
	return found
}

func (d Document) lookUp(key string) *yaml.Node {
	for name, value := range Entries(d.Root) {
		if name.Value == key {
			return value
		}
	}
	return nil
}

// Line returns the line of a field path such as pools[1].name, or of its nearest ancestor in the document.
func (d Document) Line(field string) int {
	line, _ := d.find(field)
	return line
}

func (d Document) find(field string) (line int, found bool) {
	node, line := resolve(d.Root), d.Root.Line
	for field != "" {
		var next *yaml.Node
		switch node.Kind {
		case yaml.MappingNode:
			// Keys may hold dots, so try each against the path.
			for _, e := range entries(node) {
				if rest, ok := strings.CutPrefix(field, e.key.Value); ok && (rest == "" || rest[0] == '.' || rest[0] == '[') {
					next, line, field = e.value, e.key.Line, rest
					break
				}
			}
		case yaml.SequenceNode:
			index, rest, _ := strings.Cut(strings.TrimPrefix(field, "["), "]")
			if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(node.Content) {
				next, line, field = resolve(node.Content[i]), node.Content[i].Line, rest
			}
		}
		if next == nil {
			return line, false
		}
		node, field = next, strings.TrimPrefix(field, ".")
	}
	return line, true
}

// Problem places a problem at a field of the document.
func (d Document) Problem(field, message, fix string) diag.Problem {
	return diag.Problem{File: d.File, Line: d.Line(field), Field: field, Message: message, Fix: fix}
}
