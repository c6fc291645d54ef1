package cli

import (
	"strings"
	"testing"
)

func TestWrongArgumentsOfBackupAreFoundBeforeANodeIsAsked(t *testing.T) {
	s := newScene(t, "prod")
	s.run(t, "", "backup --out cluster.yaml").expect(t, exitWrongInput, "is no archive, so it is not replaced")
	s.run(t, "", "backup --out missing/a.tar.gz").expect(t, exitWrongInput, "no folder that exists")
	s.run(t, "", "backup --out a.tar.gz.age").expect(t, exitWrongInput, "would not be encrypted")
	for _, command := range []string{"backup", "host backup"} {
		s.run(t, "", command+" --out a.tar.gz --recipient=").expect(t, exitWrongInput, "--recipient is empty")
	}
	result := s.run(t, "", "backup --out a.tar.gz --recipient AGE-SECRET-KEY-1PRIVATE")
	result.expect(t, exitWrongInput, "no age public key")
	if strings.Contains(result.stderr, "PRIVATE") {
		t.Errorf("it shows the key: %s", result.stderr)
	}
}
