package cri

import (
	"regexp"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

// errorLine matches how Kubernetes' programs, etcd and Go's flag package report an error. Some print their usage after it.
var errorLine = regexp.MustCompile(
	`^([EF]\d{4} |Error: |error: |panic: |invalid (boolean )?value |flag provided but not defined)|"level":"(error|fatal|panic)"|"err":`)

// LastErrors returns, indented, the lines of a container's log that say why it has failed: its last errors, or else its last lines.
// It hides those secrets, and any that it can tell.
func LastErrors(log string, secrets ...string) string {
	const mostLines, mostRunes = 3, 600
	for _, secret := range secrets {
		log = strings.ReplaceAll(log, secret, redact.Mask)
	}
	lines := lists.Filter(strings.Split(log, "\n"), func(line string) bool { return strings.TrimSpace(line) != "" })
	if errors := lists.Filter(lines, errorLine.MatchString); len(errors) > 0 {
		lines = errors
	}
	return strings.Join(lists.Map(lines[max(0, len(lines)-mostLines):], func(line string) string {
		runes := []rune(redact.Tokens(redact.Lines([]string{line})[0]))
		return "  " + term.Line(string(runes[:min(len(runes), mostRunes)]))
	}), "\n")
}
