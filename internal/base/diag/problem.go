// Package diag holds the errors that say what is wrong and what to do about it.
package diag

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Problem is one fault in a file, flag or argument. Only Message is required.
type Problem struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Field is a path such as pools[0].name, or a flag.
	Field   string `json:"path,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

func (p Problem) String() string {
	var text strings.Builder
	switch {
	case p.File != "" && p.Line > 0:
		fmt.Fprintf(&text, "%s:%d: ", p.File, p.Line)
	case p.File != "":
		text.WriteString(p.File + ": ")
	}
	if p.Field != "" {
		text.WriteString(p.Field + ": ")
	}
	text.WriteString(p.Message)
	if p.Fix != "" {
		text.WriteString("\n  fix: " + p.Fix)
	}
	return text.String()
}

// Problems is the error for wrong input. A command that fails with it exits with 2.
type Problems []Problem

func (p Problems) Error() string { return lists.Join(p, "\n") }

// Err returns p as an error, or nil if it is empty.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return p
}

// Inputf returns an error for wrong input that has no place in a file.
func Inputf(format string, args ...any) error {
	return Problems{{Message: fmt.Sprintf(format, args...)}}
}

// IsInput reports whether err is, or wraps, an error for wrong input.
func IsInput(err error) bool {
	_, ok := errors.AsType[Problems](err)
	return ok
}

// AsProblems returns the problems of wrong input, and any other error as one problem.
func AsProblems(err error) Problems {
	if problems, ok := errors.AsType[Problems](err); ok {
		return problems
	}
	return Problems{{Message: err.Error(), Fix: Fix(err)}}
}
