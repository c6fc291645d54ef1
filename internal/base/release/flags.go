package release

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

// The programs whose flags are judged. Of the kubelet's and etcd's, only the removed ones are known.
const (
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	Kubelet           = "kubelet"
	Etcd              = "etcd"
)

// ControlPlanePrograms lists the programs of which every flag is known.
func ControlPlanePrograms() []string { return []string{APIServer, ControllerManager, Scheduler} }

const gatesFlag = "feature-gates"

// Flag is a flag, named without its dashes.
type Flag struct{ Name, Value string }

// normalized is the name as the programs read it: they take an underscore for a hyphen.
func (f Flag) normalized() string { return strings.ReplaceAll(f.Name, "_", "-") }

// RefusedFlags lists what a program of that minor release does not start with.
func RefusedFlags(minor int, program string, flags ...Flag) []Refusal {
	// A program that emulates an earlier release has that one's locks.
	emulates := slices.ContainsFunc(flags, func(f Flag) bool { return f.normalized() == "emulated-version" })
	var found []Refusal
	for _, flag := range flags {
		if refusal, refused := refusedName(minor, program, flag); refused {
			found = append(found, refusal)
			continue
		}
		for item := range strings.SplitSeq(flag.Value, ",") {
			key, value, _ := strings.Cut(item, "=")
			refusal := Refusal{}
			switch key, name := strings.TrimSpace(key), flag.normalized(); {
			case key == "", strings.Contains(item, "$("): // in a pod, the kubelet fills in $(VARIABLE)
			case name == gatesFlag && program != Etcd:
				// The control plane also takes a gate with its component before it.
				refusal = refusedGate(minor, strings.TrimPrefix(key, "kube:"), strings.TrimSpace(value), emulates)
			case name == "enable-admission-plugins" || name == "disable-admission-plugins":
				refusal, _ = findRemoval(removedPlugins, program, key, minor)
			}
			if refusal.Why != "" {
				refusal.Flag, refusal.Item = flag.Name, strings.TrimSpace(key)
				found = append(found, refusal)
			}
		}
	}
	return found
}

func refusedName(minor int, program string, flag Flag) (Refusal, bool) {
	name, table := flag.normalized(), known()[program]
	refusal, removed := findRemoval(removedFlags, program, name, minor)
	switch s, exists := table[name]; {
	case removed:
	case table == nil, minor < Oldest, s.has(min(minor, Newest)), !exists && minor > Newest:
		return Refusal{}, false
	case exists:
		refusal.Why = s.absence(minor)
	default:
		refusal = unknownFlag(minor, program, name)
	}
	refusal.Flag = flag.Name
	return refusal, true
}

func unknownFlag(minor int, program, name string) Refusal {
	refusal := Refusal{Why: "is in no release that kubeadm-vsphere knows", Unknown: true, Hint: "remove it, or check its spelling"}
	if bare := strings.TrimLeft(name, "-"); known()[program][bare].has(minor) {
		refusal.Why, refusal.Hint = "is named with its dashes", "write "+bare
	} else if nearest := input.Nearest(name, namesIn(program, minor)); nearest != "" {
		refusal.Hint = "did you mean " + nearest + "?"
	}
	for _, other := range ControlPlanePrograms() {
		if known()[other][name].has(minor) {
			refusal.Why, refusal.Hint = "belongs to "+other, "give it to "+other+", or remove it"
			// The source does not show a program taking up a flag that its libraries had all along.
			refusal.Unsure = minor > NewestRun
			break
		}
	}
	return refusal
}

func refusedGate(minor int, gate, value string, emulates bool) Refusal {
	on, err := strconv.ParseBool(value)
	switch _, exists := known()[componentGates][gate]; {
	case minor < Oldest:
	case !HasGate(minor, gate) && exists:
		return Refusal{Why: missingIn(minor)}
	case !HasGate(minor, gate):
		return Refusal{Why: missingIn(minor), Unknown: true, Hint: input.Suggest(gate, namesIn(componentGates, minor))}
	case err != nil:
		return Refusal{Why: "is neither true nor false", Instead: "write " + gate + "=true or " + gate + "=false"}
	case !emulates && known()["locked-"+strconv.FormatBool(!on)][gate].has(min(minor, Newest)):
		return Refusal{Why: lockedIn(minor, !on)}
	}
	return Refusal{}
}

// RefusedGate is RefusedFlags for one gate of a configuration file.
func RefusedGate(minor int, program, gate, value string) []Refusal {
	return RefusedFlags(minor, program, Flag{gatesFlag, gate + "=" + value})
}

// RefusedKubeadmGate judges one of kubeadm's own gates, in the ClusterConfiguration.
func RefusedKubeadmGate(minor int, gate, value string) (_ Refusal, refused bool) {
	refusal := Refusal{Flag: gatesFlag, Item: gate}
	on, _ := strconv.ParseBool(strings.TrimSpace(value))
	switch since, locks := kubeadmLocks[gate]; {
	case minor < Oldest:
	case minor <= Newest && !known()[kubeadmGates][gate].has(minor):
		refusal.Why = missingIn(minor)
	case locks && since <= minor && !on:
		refusal.Why = lockedIn(minor, true)
	}
	if gate == "PublicKeysECDSA" && on {
		refusal.Instead = "set encryptionAlgorithm: ECDSA-P256"
	}
	return refusal, refusal.Why != ""
}

// namesIn lists what a table has for a release.
func namesIn(table string, minor int) []string {
	spans := known()[table]
	return slices.DeleteFunc(slices.Sorted(maps.Keys(spans)), func(name string) bool { return !spans[name].has(min(minor, Newest)) })
}

func (s span) absence(minor int) string {
	if minor < s.first {
		return fmt.Sprintf("comes only with 1.%d", s.first)
	}
	return removedIn(s.last + 1)
}

func removedIn(minor int) string { return fmt.Sprintf("was removed in 1.%d", minor) }

func missingIn(minor int) string { return fmt.Sprintf("does not exist in 1.%d", minor) }

func lockedIn(minor int, value bool) string {
	return fmt.Sprintf("is locked to %t in 1.%d", value, minor)
}
