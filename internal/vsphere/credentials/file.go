package credentials

import (
	"cmp"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

// readFile reads a YAML file with the keys user and password.
func readFile(path string) (bootstrap.Account, error) {
	data, err := input.ReadFile(path)
	if err != nil {
		return bootstrap.Account{}, err
	}
	document, err := input.OneDocument(path, data)
	if err != nil {
		return bootstrap.Account{}, err
	}
	file, problems := input.Decode[struct {
		bootstrap.Account
		Username string `json:"username"`
	}](document, nil)
	file.User = cmp.Or(file.User, file.Username)
	if len(problems) > 0 || file.User == "" || file.Password == "" {
		// The decoder's own words name keys, and a mistyped line makes the password a key.
		problem := diag.Problem{File: path, Message: "must hold the keys user and password, and no other",
			Fix: "write the two lines user: 'NAME@DOMAIN' and password: '...', with single quotes"}
		if len(problems) > 0 {
			problem.Line = problems[0].Line
		}
		return bootstrap.Account{}, diag.Problems{problem}
	}
	for key, value := range input.Entries(document.Root) {
		if how := misreading(key.Value, value, sourceOf(value, string(data))); how != "" {
			return bootstrap.Account{}, diag.Problems{{
				File: path, Line: key.Line, Field: key.Value, Message: "would not be read as it is written: " + how,
				Fix: "put it on one line in single quotes, and write a single quote inside it twice",
			}}
		}
	}
	return file.Account, nil
}

// sourceOf returns a value's line from where the value starts, with its tag and anchor.
func sourceOf(value *yaml.Node, text string) string {
	lines := strings.Split(text, "\n")
	line := []rune(lines[min(value.Line, len(lines))-1])
	return string(line[min(value.Column-1, len(line)):])
}

var (
	singleQuoted = regexp.MustCompile(`^'([^']|'')*'([^']|$)`)
	// The escapes that programs write are taken as meant. PyYAML has \x and \U for what is beyond ASCII.
	doubleQuoted = regexp.MustCompile(`^"([^"\\]|\\(["\\/uU]|x[A-F]))*"`)
	// A last word that starts with # may belong to the password. More words, or more space before it, make a comment.
	hashWord = regexp.MustCompile(`^ #\S*\s*$`)
)

// misreading says how YAML makes a value differ from its source, if it does. It quotes neither.
func misreading(key string, value *yaml.Node, source string) string {
	source = strings.TrimPrefix(source, "!!str ")
	style := value.Style &^ yaml.TaggedStyle
	switch {
	case value.Anchor != "" || strings.HasPrefix(source, "!"):
		return "YAML drops a first word that starts with ! or &"
	case style == yaml.DoubleQuotedStyle && !doubleQuoted.MatchString(source):
		return "in double quotes, YAML takes a backslash for an escape, and joins lines"
	case strings.Contains(value.Value, "\n"):
		return "YAML keeps a line break in it"
	case style == yaml.SingleQuotedStyle && !singleQuoted.MatchString(source), style == 0 && !strings.HasPrefix(source, value.Value):
		return "YAML joins the next line to it"
	case key == "password" && style == 0 && hashWord.MatchString(source[len(value.Value):]):
		return "YAML takes the rest of the line for a comment, from a # that follows a space"
	}
	return ""
}
