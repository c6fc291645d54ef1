package cloudconfig

import (
	"slices"
	"strings"

	"gopkg.in/gcfg.v1/scanner"
	"gopkg.in/gcfg.v1/token"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

type iniToken struct {
	kind token.Token
	text string
}

// scanINI lists an INI file's settings with gcfg's own scanner, which the addons
// use too. A section's header is listed as a setting without a key.
func scanINI(name string, text []byte) ([]Setting, error) {
	var problems diag.Problems
	reject := func(line int, message, fix string) {
		if len(problems) == 0 {
			problems = diag.Problems{{File: name, Line: line, Message: "the addons cannot read this line: " + message, Fix: fix}}
		}
	}
	var lexer scanner.Scanner
	file := token.NewFileSet().AddFile(name, 1, len(text))
	lexer.Init(file, text, func(at token.Position, message string) {
		message, _, _ = strings.Cut(message, " U+") // the character may be a password's
		fix := `put each value in double quotes, and write \\ for a backslash and \" for a quote`
		if message == "illegal character" {
			fix = `write keys with letters, digits and hyphens, a section like [VirtualCenter "vc.example.com"], and values in double quotes`
		}
		reject(at.Line, message, fix)
	}, 0)

	var settings []Setting
	var header Setting
	for ended := false; !ended && len(problems) == 0; {
		var tokens []iniToken
		line := 0
		for {
			at, kind, literal := lexer.Scan()
			if ended = kind == token.EOF; ended || kind == token.EOL {
				break
			}
			tokens = append(tokens, iniToken{kind, literal})
			if line == 0 {
				line = file.Line(at)
			}
		}
		switch {
		case len(tokens) == 0 || len(problems) > 0:
		case shaped(tokens, token.LBRACK, token.IDENT, token.RBRACK):
			header = Setting{Section: tokens[1].text, Line: line}
			settings = append(settings, header)
		case shaped(tokens, token.LBRACK, token.IDENT, token.STRING, token.RBRACK) && unquote(tokens[2].text) != "":
			header = Setting{Section: tokens[1].text, Subsection: unquote(tokens[2].text), Line: line}
			settings = append(settings, header)
		case tokens[0].kind == token.LBRACK:
			reject(line, "it is no section header", `write it like [Global] or [VirtualCenter "vc.example.com"]`)
		case header.Section == "":
			reject(line, "it comes before the first section", "start the file with [Global]")
		case shaped(tokens, token.IDENT):
			settings = append(settings, Setting{Section: header.Section, Subsection: header.Subsection, Key: tokens[0].text, Line: line, bare: true})
		case shaped(tokens, token.IDENT, token.ASSIGN, token.STRING):
			value := bootstrap.Secret(unquote(tokens[2].text))
			settings = append(settings,
				Setting{Section: header.Section, Subsection: header.Subsection, Key: tokens[0].text, Value: value, Line: line})
		default:
			reject(line, "it is neither a section nor a setting", `write it like key = "value"`)
		}
	}
	return settings, problems.Err()
}

func shaped(tokens []iniToken, kinds ...token.Token) bool {
	return slices.EqualFunc(tokens, kinds, func(t iniToken, kind token.Token) bool { return t.kind == kind })
}

// unescaper drops quotes wherever they stand, as gcfg does, and joins continued lines.
var unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n", `\t`, "\t", "\\\n", "", `"`, "")

func unquote(literal string) string { return unescaper.Replace(literal) }
