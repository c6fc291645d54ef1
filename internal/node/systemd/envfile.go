package systemd

import "regexp"

// Variable is one assignment to an environment variable.
type Variable struct {
	Name, Value string
	// Source is the file that holds the assignment.
	Source string
	// InEnvironmentFile tells a line of an EnvironmentFile from a unit's Environment=.
	InEnvironmentFile bool

	value text
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Valid reports whether systemd takes the assignment. It passes over `export NAME=value`, for one.
func (v Variable) Valid() bool { return variableName.MatchString(v.Name) }

// ParseEnvironmentFile lists the assignments of an EnvironmentFile in order, the invalid ones too.
// The format looks like a shell's, but has no expansion and no comment after a value.
func ParseEnvironmentFile(source string, content []byte) []Variable {
	var variables []Variable
	file := fileText(content)
	for i := 0; i < file.len(); i++ {
		if isSpace(content[i]) {
			continue
		}
		start, comment := i, isOneOf(content[i], "#;")
		for i < file.len() && !isNewline(content[i]) && (comment || content[i] != '=') {
			i++
		}
		if i == file.len() || content[i] != '=' {
			continue
		}
		variable := Variable{Name: file.slice(start, i).trimSpace().String(), Source: source, InEnvironmentFile: true}
		variable.value, i = readValue(file, i+1)
		variable.Value = variable.value.String()
		variables = append(variables, variable)
	}
	return variables
}

// readValue reads any quoted parts and then the unquoted rest of the line, in which quotes are ordinary characters.
func readValue(file text, i int) (value text, end int) {
	for ; i < file.len() && !isNewline(file.bytes[i]); i++ {
		switch b := file.bytes[i]; {
		case isOneOf(b, `"'`):
			i = value.addQuoted(file, i)
		case !isSpace(b):
			end = value.addUnquoted(file, i)
			return value, end
		}
	}
	return value, i
}

// addQuoted returns the place of the closing quote.
func (t *text) addQuoted(file text, i int) int {
	quote := file.bytes[i]
	for i++; i < file.len() && file.bytes[i] != quote; i++ {
		escapes := quote == '"' && file.bytes[i] == '\\' && i+1 < file.len()
		switch {
		case escapes && file.bytes[i+1] == '\n':
			i++
		case escapes && isOneOf(file.bytes[i+1], "\"\\`$"):
			t.add(file.bytes[i+1], file, i, i+2)
			i++
		default:
			t.add(file.bytes[i], file, i, i+1)
		}
	}
	return i
}

// addUnquoted returns the place of the line's end.
func (t *text) addUnquoted(file text, i int) int {
	kept := t.len()
	for ; i < file.len() && !isNewline(file.bytes[i]); i++ {
		if b := file.bytes[i]; b != '\\' {
			t.add(b, file, i, i+1)
			if !isSpace(b) {
				kept = t.len()
			}
			continue
		}
		i++
		if i < file.len() && !isNewline(file.bytes[i]) {
			t.add(file.bytes[i], file, i-1, i+1)
		}
		kept = t.len()
	}
	*t = t.slice(0, kept)
	return i
}
