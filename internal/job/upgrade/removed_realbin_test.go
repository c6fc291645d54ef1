//go:build realbin

package upgrade

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

func minorOf(release string) int { return int(version.MustParseGeneric(release).Minor()) }

func says(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, _ := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	return string(output)
}

// knowsFlag gives the flag no value, so the program stops in its flag parser, or at --help, and never starts.
func knowsFlag(t *testing.T, program, flag string) bool {
	t.Helper()
	return !strings.Contains(says(t, program, "--help", "--"+flag), "unknown flag")
}

func TestRemovedFlagsAreThoseThatTheRealProgramsRefuse(t *testing.T) {
	for _, row := range removedFlags {
		if row.program == "etcd" {
			continue
		}
		// The last release that has the flag and the first that does not say it all.
		var before, after string
		for _, release := range testbin.Versions() {
			if minorOf(release) < row.minor {
				before = release
			} else if after == "" {
				after = release
			}
		}
		for flag := range strings.FieldsSeq(row.names) {
			t.Run(row.program+" --"+flag, func(t *testing.T) {
				t.Parallel()
				if before != "" && !knowsFlag(t, testbin.Path(t, before, row.program), flag) {
					t.Errorf("%s already refuses it, but the table says 1.%d", before, row.minor)
				}
				if after != "" && knowsFlag(t, testbin.Path(t, after, row.program), flag) {
					t.Errorf("%s still takes it, but the table says 1.%d", after, row.minor)
				}
			})
		}
	}
}

func TestEveryFlagThatLeavesTheHelpAndIsRefusedIsInTheTable(t *testing.T) {
	for _, program := range []string{kubeletProgram, "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		documented := map[string]bool{}
		for _, release := range testbin.Versions() {
			path, present := testbin.Path(t, release, program), map[string]bool{}
			for line := range strings.Lines(says(t, path, "--help")) {
				if rest, ok := strings.CutPrefix(line, "      --"); ok {
					flag := strings.FieldsFunc(rest, func(r rune) bool { return r == ' ' || r == '\n' || r == '[' })[0]
					present[flag], documented[flag] = true, true
				}
			}
			if len(present) < 30 {
				t.Fatalf("%s %s: only %d flags were read from its help", program, release, len(present))
			}
			for flag := range documented {
				if _, listed := findRemoval(removedFlags, program, flag, minorOf(release)); !present[flag] && !listed && !knowsFlag(t, path, flag) {
					t.Errorf("%s %s refuses --%s, which the table lacks", program, release, flag)
				}
			}
		}
	}
}

func TestEtcdFlagsAreThoseThatEtcd36Refuses(t *testing.T) {
	for _, row := range removedFlags {
		for flag := range strings.FieldsSeq(row.names) {
			if row.program != "etcd" {
				break
			}
			refused := strings.Contains(says(t, testbin.Tool(t, "bin", "etcd"), "--version", "--"+flag), "not defined")
			if want := row.minor <= 34; refused != want {
				t.Errorf("--%s: refused is %t, want %t", flag, refused, want)
			}
		}
	}
}

// The kubelet sets its gates before it reads its configuration, so a missing file stops it right after.
func takesGates(t *testing.T, release string, gates ...string) (bool, string) {
	t.Helper()
	output := says(t, testbin.Path(t, release, kubeletProgram),
		"--feature-gates="+strings.Join(gates, ","), "--config="+filepath.Join(t.TempDir(), "missing"))
	return strings.Contains(output, "failed to load kubelet config file"), output
}

func TestTheRealKubeletRefusesTheOtherValueOfALockedGate(t *testing.T) {
	for name, lock := range componentLocks() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, installed := range testbin.Versions() {
				if minor := minorOf(installed); lock.minor <= minor {
					want := "unrecognized feature gate"
					if release.HasGate(minor, name) {
						want = "locked to"
					}
					if _, output := takesGates(t, installed, fmt.Sprint(name, "=", !lock.value)); !strings.Contains(output, want) {
						t.Errorf("%s: want %q, got %s", installed, want, output)
					}
					return
				}
			}
		})
	}
}

func TestTheRealKubeletTakesEveryGateThatThePlanLetsPass(t *testing.T) {
	for _, installed := range testbin.Versions() {
		var gates []string
		for name, lock := range componentLocks() {
			for _, value := range []bool{false, true} {
				setting := fmt.Sprint(name, "=", value)
				if len(refusedGate(kubeletProgram, name, fmt.Sprint(value), minorOf(installed))) == 0 && lock.minor <= minorOf(installed) {
					gates = append(gates, setting)
				}
			}
		}
		if ok, output := takesGates(t, installed, gates...); !ok || len(gates) == 0 {
			t.Errorf("%s does not take %d gates: %s", installed, len(gates), output)
		}
	}
}
