package watchers

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// FencedFor is how long a node that was fenced counts as down, whatever has become of it.
const FencedFor = time.Hour

// Fencing is the part of a report that a watcher makes while fencing is on.
type Fencing struct {
	// Problem says why it cannot fence, and is empty if it can.
	Problem string `json:"problem,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// FencedLately names the nodes that still count as down.
func (s *Status) FencedLately(now time.Time) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Fenced)), func(node string) bool { return now.Sub(s.Fenced[node]) > FencedFor })
}

// NoteFenced adds a node, and forgets those that no longer count.
func (s *Status) NoteFenced(node string, now time.Time) {
	fenced := map[string]time.Time{}
	for _, name := range s.FencedLately(now) {
		fenced[name] = s.Fenced[name]
	}
	fenced[node] = now.UTC().Truncate(time.Second)
	s.Fenced = fenced
}

// judgeFencing goes by the leader or, while there is none, by those that are about to lead.
func judgeFencing(leader string, status Status, now time.Time) bootstrap.Findings {
	machines := []string{leader}
	if leader == "" {
		machines = slices.DeleteFunc(slices.Sorted(maps.Keys(status.Reports)), func(name string) bool {
			return !status.Reports[name].isFresh(now) || status.Reports[name].Problem != ""
		})
	}
	var reasons []string
	var fix string
	for _, machine := range machines {
		switch report := status.Reports[machine]; {
		case !report.isFresh(now) || report.Fencing == nil:
			reasons = append(reasons, machine+": does not report that it has fencing on")
		case report.Fencing.Problem != "":
			reasons, fix = append(reasons, machine+": "+report.Fencing.Problem), cmp.Or(fix, report.Fencing.Fix)
		default:
			return nil
		}
	}
	return bootstrap.Findings{checks.WatcherDown.Finding("fencing",
		"no watcher can fence, so a node that hangs keeps its volumes\n"+strings.Join(reasons, "\n"),
		cmp.Or(fix, "run `kubeadm-vsphere up`; a watcher with a folder of its own needs fencing in its copy of cluster.yaml"))}
}
