//go:build realbin

package upgrade

import (
	"os/exec"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
)

func minorOf(release string) int { return int(version.MustParseGeneric(release).Minor()) }

func says(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, _ := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	return string(output)
}
