//go:build e2efull

package e2e

import (
	"regexp"
	"testing"
)

func TestMakeLabRunsTheTutorialOnBareNodes(t *testing.T) {
	m := newMakeLab(t, "SCRIPT=examples/lab/tutorial.sh")
	m.start(t)
	if status := m.wait(t); status != 0 {
		t.Errorf("make ended with status %d", status)
	}
	for _, row := range []string{
		`cp-1 +Ready .* v1\.34\.3 +192\.0\.2\.11 .* zone-a`,
		`w-1 +Ready .* v1\.34\.3 +192\.0\.2\.12 .* zone-b`,
		`w-2 +Ready .* v1\.34\.3 +192\.0\.2\.13 .* zone-a`,
	} {
		if !regexp.MustCompile(row).MatchString(m.output(t)) {
			t.Errorf("no line matches %s", row)
		}
	}
}
