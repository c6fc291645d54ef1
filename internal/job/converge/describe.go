package converge

import (
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

// Describe words a list of changes for a person. Neighbours that differ only in their subject share an entry.
func Describe(changes []Change) string {
	var text strings.Builder
	width, actionWidth := len(AreaKubelet), len(Prepare)
	for _, change := range changes {
		width, actionWidth = max(width, len(change.Area)), max(actionWidth, len(change.Action))
	}
	for len(changes) > 0 {
		first, alike := changes[0], 1
		for alike < len(changes) && changes[alike] == (Change{first.Area, first.Action, changes[alike].Subject, first.Diff}) {
			alike++
		}
		subjects := lists.Map(changes[:alike], func(c Change) string { return term.Line(c.Subject) })
		changes = changes[alike:]
		// Objects have long names, and none may go unseen.
		if first.Area != AreaAddon {
			subjects = []string{strings.Join(subjects, ", ")}
		}
		for _, subject := range subjects {
			fmt.Fprintf(&text, "%-*s  %-*s  %s\n", width, first.Area, actionWidth, first.Action, subject)
		}
		for line := range strings.Lines(first.Diff) {
			text.WriteString(strings.Repeat(" ", width+actionWidth+6) + line)
		}
	}
	return text.String()
}
