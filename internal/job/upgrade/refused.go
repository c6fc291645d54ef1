package upgrade

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

const kubeletProgram = release.Kubelet

// refusedFlag is a flag, or one item of a flag's list, with which a program of the target release does not start.
type refusedFlag struct{ release.Refusal }

func refusedFlags(program string, minor int, args ...controlplane.Arg) []refusedFlag {
	flags := lists.Map(args, func(arg controlplane.Arg) release.Flag { return release.Flag(arg) })
	return lists.Map(release.RefusedFlags(minor, program, flags...), func(r release.Refusal) refusedFlag {
		// A gate that a running cluster has, and no known release, was removed before the oldest of them.
		r.Unknown = r.Unknown && r.Item == ""
		return refusedFlag{r}
	})
}

// removedFlags is refusedFlags for a program that runs, and so shows that it knows a flag which the tables do not.
func removedFlags(program string, minor int, args ...controlplane.Arg) []refusedFlag {
	return slices.DeleteFunc(refusedFlags(program, minor, args...), func(r refusedFlag) bool { return r.Unknown })
}

func refusedGate(program, gate, value string, minor int) []refusedFlag {
	return refusedFlags(program, minor, controlplane.Arg{Name: controlplane.GatesFlag, Value: gate + "=" + value})
}

func (r refusedFlag) finding(removed checks.Check, program string, places ...string) bootstrap.Finding {
	return checks.RefusedFlag(removed, r.Refusal, program, places...)
}

// placedRefusals groups the places in which each refused flag was seen, so that one cause gives one finding.
type placedRefusals []placedRefusal

type placedRefusal struct {
	refusedFlag
	places []string
}

func (s *placedRefusals) add(r refusedFlag, place string) {
	i := slices.IndexFunc(*s, func(seen placedRefusal) bool { return seen.refusedFlag == r })
	if i < 0 {
		i, *s = len(*s), append(*s, placedRefusal{refusedFlag: r})
	}
	if seen := &(*s)[i]; !slices.Contains(seen.places, place) {
		seen.places = append(seen.places, place)
	}
}
