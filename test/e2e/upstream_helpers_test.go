//go:build e2eupstream

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// expectFaster logs a measured time, and checks it against a limit that allows for a loaded machine.
func expectFaster(t *testing.T, what string, took, limit time.Duration) {
	t.Helper()
	t.Logf("measured: %s: %s", what, took.Round(100*time.Millisecond))
	if took > limit {
		t.Errorf("that is more than %s", limit)
	}
}

// waitForValue waits for a JSONPath of an object in the default namespace, or in none.
func (u *upstream) waitForValue(t *testing.T, want, object, path string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("%s of %s is %q", path, object, want), func() error {
		got := u.Workstation.Try(t, "kubectl", "get", object, "--request-timeout=10s", "-o", "jsonpath="+path)
		if got.ExitCode != 0 || got.Stdout != want {
			return fmt.Errorf("kubectl has %s", got)
		}
		return nil
	})
}

// expectDoctorFinds waits until doctor has no error, has checked all that needs no SSH, and warns with exactly these checks.
func (u *upstream) expectDoctorFinds(t *testing.T, warnings ...string) {
	t.Helper()
	lab.Within(t, 2*time.Minute, fmt.Sprintf("doctor finds only %q", warnings), func() error {
		v := u.ask(t, "doctor")
		var found []string
		for _, finding := range v.Findings {
			if finding.Severity != "info" || finding.Check == "not-checked" && finding.Subject != "certificates" {
				found = append(found, finding.Check)
			}
		}
		if !slices.Equal(found, warnings) {
			return fmt.Errorf("it reports %+v", v.Findings)
		}
		return v.is(nil)
	})
}
