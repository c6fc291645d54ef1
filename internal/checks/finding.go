package checks

import (
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Finding says what was seen, what follows from it, and what to do.
type Finding struct {
	// Check is the id of the check that raised it.
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	// Subject is the VM's name before a cluster exists and the Node's after; or a setting or flag.
	Subject string `json:"subject"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// Severity says whether a finding stops the work.
type Severity string

// The severities. Only an error stops the work.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
	SeverityInfo    Severity = "info"
)

// Findings is a list of findings.
type Findings []Finding

// Count returns how many findings have that severity.
func (f Findings) Count(severity Severity) int {
	return len(lists.Filter(f, func(finding Finding) bool { return finding.Severity == severity }))
}

// Ignore returns a copy in which the errors of the named checks are warnings.
func (f Findings) Ignore(checks []string) Findings {
	softened := slices.Clone(f)
	for i, finding := range softened {
		if finding.Severity == SeverityError && slices.Contains(checks, finding.Check) {
			softened[i].Severity = SeverityWarning
		}
	}
	return softened
}

// Err returns a [*Refusal] if any finding is an error, and nil otherwise.
func (f Findings) Err() error {
	if f.Count(SeverityError) == 0 {
		return nil
	}
	return &Refusal{Findings: f}
}

// Refusal is the error with which findings stop the work.
type Refusal struct {
	// Findings holds all that was found, warnings too.
	Findings Findings
}

func (r *Refusal) Error() string {
	for _, f := range r.Findings {
		if f.Severity == SeverityError {
			return fmt.Sprintf("%s: %s: %s", f.Check, f.Subject, f.Message)
		}
	}
	return "refused"
}
