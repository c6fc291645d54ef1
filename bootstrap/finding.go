package bootstrap

import (
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// Finding says what was seen, what follows from it, and what to do. Its fields are:
//
//	Check    string   // the id of the check that raised it
//	Severity Severity
//	Subject  string   // the VM's name before a cluster exists and the Node's after; or a setting or flag
//	Message  string
//	Fix      string
type Finding = checks.Finding

// Severity is a string that says whether a finding stops the work.
type Severity = checks.Severity

// The severities: "error", "warning" and "info". Only an error stops the work.
const (
	SeverityError   Severity = checks.SeverityError
	SeverityWarning Severity = checks.SeverityWarning
	SeverityInfo    Severity = checks.SeverityInfo
)

// Findings is a slice of [Finding]. Its methods are:
//
//	Count(severity Severity) int     // how many have that severity
//	Ignore(checks []string) Findings // a copy in which the errors of the named checks are warnings
//	Err() error                      // a *Refusal if any is an error, and nil otherwise
type Findings = checks.Findings

// Refusal, as a pointer, is the error with which findings stop the work. Its field is:
//
//	Findings Findings // all that was found, warnings too
type Refusal = checks.Refusal

// Fix returns what to do about an error of this module, or nothing if that is not known. Findings and [Problems] carry their own.
func Fix(err error) string { return diag.Fix(err) }

// Problem is one mistake in a file, flag or argument. Its fields are:
//
//	File    string // empty if it is in no file
//	Line    int    // 0 if it is not known
//	Field   string // a path such as pools[0].name, or a flag; "path" in JSON
//	Message string
//	Fix     string
type Problem = diag.Problem

// Problems is a slice of [Problem], and the error for wrong input, such as that of [Load].
// Use [errors.As] to tell it from a failure.
type Problems = diag.Problems
