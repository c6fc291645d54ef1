package release

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
)

type faults []Fault

// add records a refused value, once for each field.
func (f *faults) add(field, fix string, args ...any) {
	if !slices.ContainsFunc(*f, func(earlier Fault) bool { return earlier.Field == field }) {
		*f = append(*f, Fault{Field: field, Message: "has a value that is not allowed", Fix: fmt.Sprintf(fix, args...)})
	}
}

func (f *faults) oneOf(field, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		f.add(field, "use one of: %s", strings.Join(allowed, ", "))
	}
}

func (f *faults) zeroOrAtLeast(field string, value, least time.Duration) {
	if value != 0 && value < least {
		f.add(field, "use %s or more", least)
	}
}

var evictionSignals = []string{
	"memory.available", "allocatableMemory.available", "pid.available", "nodefs.available", "nodefs.inodesFree",
	"imagefs.available", "imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree",
}

// kubeletResources checks the texts that the kubelet parses only after it has started.
func (f *faults) kubeletResources(c *kubeletConfig) {
	const (
		aQuantity  = "write a quantity such as 500m or 1Gi"
		aThreshold = "write a quantity such as 500Mi, or a percentage such as 10%"
	)
	reservable := []string{"cpu", "memory", "ephemeral-storage", "pid"}
	f.eachEntry("kubeReserved", c.KubeReserved, reservable, isQuantity, aQuantity)
	f.eachEntry("systemReserved", c.SystemReserved, reservable, isQuantity, aQuantity)
	f.eachEntry("evictionHard", c.EvictionHard, evictionSignals, isThreshold, aThreshold)
	f.eachEntry("evictionSoft", c.EvictionSoft, evictionSignals, isThreshold, aThreshold)
	f.eachEntry("evictionMinimumReclaim", c.EvictionMinimumReclaim, evictionSignals, isAmount, aThreshold)
	f.eachEntry("evictionSoftGracePeriod", c.EvictionSoftGracePeriod, evictionSignals, isDuration, "write a duration such as 1m30s")
	if c.ContainerLogMaxSize != "" && !isQuantity(c.ContainerLogMaxSize) {
		f.add("containerLogMaxSize", aQuantity)
	}
}

func (f *faults) eachEntry(field string, entries map[string]string, keys []string, valid func(string) bool, fix string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		switch value := entries[key]; {
		case !slices.Contains(keys, key):
			*f = append(*f, Fault{Field: field + "." + key, Message: "is not a known key", Fix: input.Suggest(key, keys)})
		case value != "" && !valid(value): // null removes an entry
			f.add(field+"."+key, "%s", fix)
		}
	}
}

func isQuantity(text string) bool {
	quantity, err := resource.ParseQuantity(text)
	return err == nil && quantity.Sign() >= 0
}

// isThreshold is isAmount without the quantity zero. A threshold is turned off with 0%.
func isThreshold(text string) bool {
	quantity, err := resource.ParseQuantity(text)
	return isAmount(text) && (err != nil || !quantity.IsZero())
}

func isAmount(text string) bool {
	number, isPercentage := strings.CutSuffix(text, "%")
	if !isPercentage {
		return isQuantity(text)
	}
	percent, err := strconv.ParseFloat(number, 64)
	return err == nil && percent >= 0 && percent <= 100
}

func isDuration(text string) bool {
	duration, err := time.ParseDuration(text)
	return err == nil && duration >= 0
}
