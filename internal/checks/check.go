// Package checks declares every check, and the findings that they raise.
package checks

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Check describes one kind of finding.
type Check struct {
	ID       string   `json:"id"`
	Severity Severity `json:"severity"`
	// Summary says when it is raised.
	Summary string `json:"summary"`
	// NotIgnorable marks a check that guards data, which --ignore-checks may not name.
	NotIgnorable bool `json:"firm,omitempty"`
}

// Finding raises the check. message says what was seen and what follows; fix says what to do.
func (c Check) Finding(subject, message, fix string) Finding {
	return Finding{Check: c.ID, Severity: c.Severity, Subject: subject, Message: message, Fix: fix}
}

// As returns the check with another severity, for the cases that its summary names.
func (c Check) As(severity Severity) Check {
	c.Severity = severity
	return c
}

// Group is a heading of the catalogue.
type Group struct {
	Name   string  `json:"name"`
	Checks []Check `json:"checks"`
}

// catalogue is filled by the declarations in catalogue.go, which Go evaluates from top to bottom.
var catalogue []Group

// group is the name of a [Group]. Its methods declare a check in it.
type group string

func (g group) failure(id, summary string) Check {
	return g.declare(Check{ID: id, Severity: SeverityError, Summary: summary})
}

func (g group) guard(id, summary string) Check {
	return g.declare(Check{ID: id, Severity: SeverityError, Summary: summary, NotIgnorable: true})
}

func (g group) warning(id, summary string) Check {
	return g.declare(Check{ID: id, Severity: SeverityWarning, Summary: summary})
}

func (g group) info(id, summary string) Check {
	return g.declare(Check{ID: id, Severity: SeverityInfo, Summary: summary})
}

func (g group) declare(check Check) Check {
	i := slices.IndexFunc(catalogue, func(known Group) bool { return known.Name == string(g) })
	if i < 0 {
		i = len(catalogue)
		catalogue = append(catalogue, Group{Name: string(g)})
	}
	catalogue[i].Checks = append(catalogue[i].Checks, check)
	return check
}

// Catalogue lists every check. `check --list` and the reference page are made from it. Callers must not change it.
func Catalogue() []Group { return catalogue }

func all() []Check { return lists.FlatMap(catalogue, func(g Group) []Check { return g.Checks }) }

// Lookup finds a check by its id.
func Lookup(id string) (Check, bool) {
	for _, check := range all() {
		if check.ID == id {
			return check, true
		}
	}
	return Check{}, false
}

// IDs lists every check's id.
func IDs() []string { return lists.Map(all(), func(c Check) string { return c.ID }) }
