// Package encrypt turns the encryption of Secrets on, and rotates its key, so that every API server can always read every Secret.
//
// Both take each control plane through the same four states, in which no encryption counts as the first old key:
//
//	[old]  add-key  [old, new]  use-key  [new, old]  rewrite, retire-key  [new]
//
// All control planes take one step before any takes the next. Nothing records the progress but their key files and manifests.
package encrypt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
)

// Action is a step on one control plane, and the name of its command.
type Action string

// The actions, in order.
const (
	AddKey    Action = "add-key"
	UseKey    Action = "use-key"
	Rewrite   Action = "rewrite"
	RetireKey Action = "retire-key"
)

// Goal says what to begin if nothing is unfinished.
type Goal int

// The goals.
const (
	Keep Goal = iota
	TurnOn
	Rotate
)

// Member is a control plane, with its keys.
type Member struct {
	Node string
	encryption.State
}

// Step is an action on a node.
type Step struct {
	Action Action
	Node   string
	// From is the control plane whose key file AddKey needs. Without one, it makes a key.
	From string
}

// Plan is the steps that leave all control planes with one key, the same.
type Plan struct {
	// Old is the key that goes, if one does. New is empty while it is yet to be made.
	Old, New encryption.Name
	Steps    []Step
}

// Decide plans for all of a cluster's control planes, or refuses. flagged says that kubeadm-config has the API server's flag.
func Decide(members []Member, goal Goal, flagged bool) (Plan, bootstrap.Findings) {
	names := lists.SortedSet(lists.FlatMap(members, func(m Member) []encryption.Name { return m.Keys }))
	slices.SortStableFunc(names, bySequence)
	encrypts := slices.ContainsFunc(members, func(m Member) bool { return m.Encrypts() })
	unknown := lists.Filter(members, func(m Member) bool { return m.Unknown != "" })
	switch {
	case len(members) == 0, goal == Keep && !encrypts:
		return Plan{}, nil
	case len(unknown) > 0:
		return Plan{}, lists.Map(unknown, func(m Member) bootstrap.Finding { return unknownKeys(m.Node, m.Unknown) })
	case goal == Rotate && !encrypts:
		return Plan{}, bootstrap.Findings{checks.ChangeUnsupported.Finding("encryptSecrets",
			"the cluster does not encrypt its Secrets, so it has no key to rotate", "set encryptSecrets: true, and run `kubeadm-vsphere up`")}
	case !isOneChange(names):
		return Plan{}, bootstrap.Findings{keysDiffer(members)}
	case len(names) == 2:
		return finish(members, names[0], names[1]), nil
	case goal == Rotate || !encrypts:
		plan := finish(members, names[0], "")
		plan.Steps = slices.Concat(restartStale(members), plan.Steps)
		return plan, nil
	}
	plan := Plan{New: names[0], Steps: restartStale(members)}
	if !flagged {
		plan.Steps = append(plan.Steps, Step{Action: UseKey, Node: members[0].Node})
	}
	return plan, nil
}

func bySequence(a, b encryption.Name) int { return a.Sequence() - b.Sequence() }

// isOneChange reports whether different keys are at most an old one and a newer one.
func isOneChange(names []encryption.Name) bool {
	return len(names) == 1 || len(names) == 2 && bySequence(names[0], names[1]) != 0
}

// finish plans the way from one key to the next, wherever each member is on it.
func finish(members []Member, old, next encryption.Name) Plan {
	plan := Plan{Old: old, New: next}
	has := func(name encryption.Name) func(Member) bool {
		return func(m Member) bool { return slices.Contains(m.Keys, name) }
	}
	writesOld := func(m Member) bool { return m.Keys[0] == old }

	var source string
	if i := slices.IndexFunc(members, has(next)); i >= 0 {
		source = members[i].Node
	}
	retiring := lists.Filter(members, has(old))
	for _, m := range retiring {
		if !has(next)(m) || !slices.Equal(m.Announced, m.Keys) {
			plan.Steps = append(plan.Steps, Step{AddKey, m.Node, source})
			source = cmp.Or(source, m.Node)
		}
	}
	// One that has only the new key gets the old one back, if another still writes with that, or if it must restart anyway.
	for _, m := range members {
		if !has(old)(m) && (slices.ContainsFunc(members, writesOld) || !slices.Equal(m.Announced, m.Keys)) {
			plan.Steps = append(plan.Steps, Step{AddKey, m.Node, retiring[0].Node})
			retiring = append(retiring, m)
		}
	}
	plan.Steps = slices.Concat(plan.Steps, onEach(UseKey, lists.Filter(members, writesOld)), onEach(Rewrite, retiring[:1]),
		onEach(RetireKey, retiring))
	return plan
}

// restartStale is for the API servers that were started with other keys than the one in their file.
func restartStale(members []Member) []Step {
	return onEach(RetireKey, lists.Filter(members, func(m Member) bool { return m.Announced != nil && !slices.Equal(m.Announced, m.Keys) }))
}

func onEach(action Action, members []Member) []Step {
	return lists.Map(members, func(m Member) Step { return Step{Action: action, Node: m.Node} })
}

// Resumed reports whether the plan finishes a change of keys that has begun.
func (p Plan) Resumed() bool { return p.Old != "" && p.New != "" }

// Describe words the plan, a line for each step.
func (p Plan) Describe() (lines []string) {
	next := cmp.Or(string(p.New), "a new key")
	switch p.Old {
	case "":
	case encryption.Identity:
		lines = append(lines, fmt.Sprintf("--%s=%s: encrypt Secrets with %s", wellknown.EncryptionFlag, wellknown.EncryptionConfig, next))
	default:
		lines = append(lines, fmt.Sprintf("replace %s with %s in %s", p.Old, next, wellknown.EncryptionConfig))
	}
	if p.Resumed() {
		lines[0] += "; resumed"
	}
	words := map[Action]string{
		AddKey:    "restart the API server, to read with both keys",
		UseKey:    "restart the API server, to write with the new key",
		Rewrite:   "write every Secret again",
		RetireKey: "restart the API server, with that key alone",
	}
	if p.Old == "" {
		words[UseKey] = "add --" + wellknown.EncryptionFlag + " to " + controlplane.ConfigName
		words[RetireKey] = "restart the API server, which was started with other keys than " + next
	}
	return append(lines, lists.Map(p.Steps, func(s Step) string { return s.Node + ": " + words[s.Action] })...)
}

func unknownKeys(node, why string) bootstrap.Finding {
	return checks.EncryptionUnsafe.Finding(node, "has encryption keys that cannot be changed safely: "+why,
		"if the file is lost or damaged, copy it from another control plane or a backup before the API server restarts; "+
			"to keep a configuration of your own, leave encryptSecrets out")
}

func keysDiffer(members []Member) bootstrap.Finding {
	held := lists.Map(members, func(m Member) string { return m.Node + " has " + describe(m.Keys) })
	return checks.EncryptionUnsafe.Finding(wellknown.EncryptionConfig,
		"differs between the control planes by more than one rotation, so some may be unable to read a Secret: "+strings.Join(held, "; "),
		"keep a copy of each file; then put that of a control plane which reads every Secret on the others, and run this again")
}

func describe(names []encryption.Name) string { return "[" + lists.Join(names, ", ") + "]" }
