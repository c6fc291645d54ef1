package bootstrap

import (
	"fmt"
	"io"
)

// Account is a vCenter login.
type Account struct {
	User     string `json:"user"`
	Password Secret `json:"password"`
}

// Secret is a text that shows as a placeholder wherever it is printed, logged or encoded.
type Secret string

const redacted = "[redacted]"

// Reveal returns the text itself.
func (s Secret) Reveal() string { return string(s) }

// Format prints the placeholder for every verb.
func (Secret) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, redacted) }

// MarshalText encodes the placeholder.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
