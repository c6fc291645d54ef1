package manifest

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAFlagsLastValueCountsInEitherForm(t *testing.T) {
	for args, want := range map[string]string{
		"":                    "first",
		"--config=a":          "a",
		"--config a --v=2":    "a",
		"--config a --config": "a",
		"--config=":           "",
		"--config-dir=a":      "first",
		"-config=a":           "first",
	} {
		container := corev1.Container{Command: []string{"program", "--config=first"}, Args: strings.Fields(args)}
		if got := Flag(&container, "config"); got != want {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}
