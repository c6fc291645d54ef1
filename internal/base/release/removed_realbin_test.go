//go:build realbin

package release

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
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

var flagInHelp = regexp.MustCompile(`(?m)^ {2}(?:-\w,| {3}) --([\w-]+)`)

func documentedFlags(t *testing.T, path string) []string {
	t.Helper()
	flags := lists.Map(flagInHelp.FindAllStringSubmatch(says(t, path, "--help"), -1), func(match []string) string { return match[1] })
	if len(flags) < 30 {
		t.Fatalf("%s: only %d flags were read from its help", path, len(flags))
	}
	return flags
}

// Each release is asked about every flag that any release has.
func TestAFlagIsRefusedExactlyWhereTheRealProgramRefusesIt(t *testing.T) {
	for _, program := range append(ControlPlanePrograms(), Kubelet) {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			documented, all := map[string][]string{}, slices.Collect(maps.Keys(known()[program]))
			for _, release := range testbin.Versions() {
				documented[release] = documentedFlags(t, testbin.Path(t, release, program))
				all = append(all, documented[release]...)
			}
			earlier := map[string]bool{}
			for _, release := range testbin.Versions() {
				for _, flag := range lists.SortedSet(all) {
					takes := slices.Contains(documented[release], flag)
					if program == Kubelet && !takes && !earlier[flag] {
						continue // its table has only the removals
					}
					earlier[flag] = true
					takes = takes || knowsFlag(t, testbin.Path(t, release, program), flag)
					if refusals := RefusedFlags(minorOf(release), program, Flag{Name: flag}); takes == (len(refusals) > 0) {
						t.Errorf("%s takes --%s: %t; but the tables say %+v", release, flag, takes, refusals)
					}
				}
			}
		})
	}
}

var gateInHelp = regexp.MustCompile(`(?m)^\s+(?:kube:)?([A-Z]\w+)=true\|false`)

func TestEveryGateThatAControlPlaneProgramOffersMayHaveEitherValue(t *testing.T) {
	for _, program := range ControlPlanePrograms() {
		for _, release := range testbin.Versions() {
			gates := gateInHelp.FindAllStringSubmatch(says(t, testbin.Path(t, release, program), "--help"), -1)
			if len(gates) < 50 {
				t.Fatalf("%s %s: only %d gates were read from its help", program, release, len(gates))
			}
			for _, gate := range gates {
				flag := Flag{"feature-gates", gate[1] + "=true," + gate[1] + "=false"}
				if refusals := RefusedFlags(minorOf(release), program, flag); len(refusals) > 0 {
					t.Errorf("%s %s offers it, but the tables say %+v", program, release, refusals)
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
	output := says(t, testbin.Path(t, release, Kubelet),
		"--feature-gates="+strings.Join(gates, ","), "--config="+filepath.Join(t.TempDir(), "missing"))
	return strings.Contains(output, "failed to load kubelet config file"), output
}

func TestTheRealKubeletRefusesTheOtherValueOfALockedGate(t *testing.T) {
	for _, value := range []bool{false, true} {
		for name, locked := range known()[fmt.Sprint("locked-", value)] {
			if locked.first > NewestRun {
				continue
			}
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				release := testbin.Versions()[locked.first-Oldest]
				if _, output := takesGates(t, release, fmt.Sprint(name, "=", !value)); !strings.Contains(output, "locked to") {
					t.Errorf("%s says %s", release, output)
				}
			})
		}
	}
}

func TestTheRealKubeletTakesEveryLockedGateAtItsValue(t *testing.T) {
	for _, release := range testbin.Versions() {
		var gates []string
		for _, value := range []bool{false, true} {
			for _, name := range namesIn(fmt.Sprint("locked-", value), minorOf(release)) {
				gates = append(gates, fmt.Sprint(name, "=", value))
			}
		}
		if refusals := RefusedFlags(minorOf(release), Kubelet, Flag{"feature-gates", strings.Join(gates, ",")}); len(refusals) > 0 {
			t.Errorf("the tables of %s say %+v", release, refusals)
		}
		if ok, output := takesGates(t, release, gates...); !ok || len(gates) == 0 {
			t.Errorf("%s does not take %d gates: %s", release, len(gates), output)
		}
	}
}
