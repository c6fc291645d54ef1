package systemd

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Argument is one word of a command.
type Argument struct {
	Text string
	// Source is the file in which it is written.
	Source string
	// Variable is the variable that carries it, if one does.
	Variable string

	word word
}

// expand turns ExecStart into arguments: $NAME as a word of its own gives any number of them, ${NAME} is replaced in place.
func (s *Service) expand(start directive, unit string) error {
	words, closed := splitWords(start.value, cEscapes)
	if !closed {
		return fmt.Errorf("systemd refuses %s: ExecStart in %s leaves a quote open", unit, start.source)
	}
	first := words[0].value.String()
	program := strings.TrimLeft(first, "-@:+!")
	prefixes := strings.TrimSuffix(first, program)
	s.Command = []Argument{{Text: program, Source: start.source, word: words[0]}}
	if words = words[1:]; strings.Contains(prefixes, "@") && len(words) > 0 {
		words = words[1:] // the name that the process sees itself by
	}

	for _, w := range words {
		argument := Argument{Text: resolveSpecifiers(w.value, unit).String(), Source: start.source, word: w}
		name, isVariable := strings.CutPrefix(argument.Text, "$")
		switch {
		case strings.Contains(prefixes, ":"):
			s.Command = append(s.Command, argument)
		case isVariable && !strings.HasPrefix(name, "{") && !strings.HasPrefix(name, "$"):
			s.Command = append(s.Command, s.use(name).Arguments()...)
		default:
			s.Command = append(s.Command, s.substitute(argument))
		}
	}
	return nil
}

// Arguments splits the value as $NAME on a command line does.
func (v Variable) Arguments() []Argument {
	words, _ := splitWords(v.value, literalEscapes)
	arguments := make([]Argument, len(words))
	for i, w := range words {
		arguments[i] = Argument{Text: w.value.String(), Source: v.Source, Variable: v.Name, word: w}
	}
	return arguments
}

var reference = regexp.MustCompile(`\$\$|\$\{[^}]*\}`)

func (s *Service) substitute(argument Argument) Argument {
	written := argument.Text
	argument.Text = reference.ReplaceAllStringFunc(written, func(match string) string {
		if match == "$$" {
			return "$"
		}
		variable := s.use(match[2 : len(match)-1])
		if match == written && variable.Value != "" {
			argument.Source, argument.Variable, argument.word = variable.Source, variable.Name, word{written: variable.value}
		}
		return variable.Value
	})
	return argument
}

func (s *Service) use(name string) Variable {
	if !slices.Contains(s.Used, name) {
		s.Used = append(s.Used, name)
	}
	variable, _ := s.Variable(name)
	return variable
}

// Edit replaces an argument, or removes it.
type Edit struct {
	Argument Argument
	// With is written as it is, so it must need no quoting. Empty removes the argument.
	With string
}

// Rewrite makes edits in the content of the file that their arguments come from. All else stays, byte for byte.
func Rewrite(content []byte, edits []Edit) []byte {
	removed := make([]bool, len(content))
	inserted := map[int]string{}
	for _, edit := range edits {
		w := edit.Argument.word
		spans := w.written.from
		if edit.With == "" {
			spans = slices.Concat(spans, w.gap.from)
		} else if len(spans) > 0 {
			inserted[spans[0].start] = edit.With
		}
		for _, s := range spans {
			for i := s.start; i < min(s.end, len(content)); i++ {
				removed[i] = true
			}
		}
	}
	var rewritten []byte
	for i, b := range content {
		rewritten = append(rewritten, inserted[i]...)
		if !removed[i] {
			rewritten = append(rewritten, b)
		}
	}
	return rewritten
}
