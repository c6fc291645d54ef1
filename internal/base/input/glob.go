package input

import "strings"

var globEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// LiteralGlob returns the glob that matches that name and no other.
func LiteralGlob(name string) string { return globEscapes.Replace(name) }
