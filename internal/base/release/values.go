package release

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

// validator collects the values that a release would refuse.
type validator diag.Problems

// add records a refused value, once for each field.
func (v *validator) add(field, fix string, args ...any) {
	if !slices.ContainsFunc(*v, func(earlier diag.Problem) bool { return earlier.Field == field }) {
		*v = append(*v, diag.Problem{Field: field, Message: "has a value that is not allowed", Fix: fmt.Sprintf(fix, args...)})
	}
}

func (v *validator) oneOf(field, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		v.add(field, "use one of: %s", strings.Join(allowed, ", "))
	}
}

func (v *validator) zeroOrAtLeast(field string, value, least time.Duration) {
	if value != 0 && value < least {
		v.add(field, "use %s or more", least)
	}
}

var evictionSignals = []string{
	"memory.available", "allocatableMemory.available", "pid.available", "nodefs.available", "nodefs.inodesFree",
	"imagefs.available", "imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree",
}

// kubeletResources checks the texts that the kubelet parses only after it has started.
func (v *validator) kubeletResources(c *kubeletConfig) {
	const (
		aQuantity  = "write a quantity such as 500m or 1Gi"
		aThreshold = "write a quantity such as 500Mi, or a percentage such as 10%"
	)
	reservable := []string{"cpu", "memory", "ephemeral-storage", "pid"}
	v.eachEntry("kubeReserved", c.KubeReserved, reservable, isQuantity, aQuantity)
	v.eachEntry("systemReserved", c.SystemReserved, reservable, isQuantity, aQuantity)
	v.eachEntry("evictionHard", c.EvictionHard, evictionSignals, isThreshold, aThreshold)
	v.eachEntry("evictionSoft", c.EvictionSoft, evictionSignals, isThreshold, aThreshold)
	v.eachEntry("evictionMinimumReclaim", c.EvictionMinimumReclaim, evictionSignals, isAmount, aThreshold)
	v.eachEntry("evictionSoftGracePeriod", c.EvictionSoftGracePeriod, evictionSignals, isDuration, "write a duration such as 1m30s")
	if c.ContainerLogMaxSize != "" && !isQuantity(c.ContainerLogMaxSize) {
		v.add("containerLogMaxSize", aQuantity)
	}
}

func (v *validator) eachEntry(field string, entries map[string]string, keys []string, valid func(string) bool, fix string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		switch value := entries[key]; {
		case !slices.Contains(keys, key):
			*v = append(*v, diag.Problem{Field: field + "." + key, Message: input.UnknownKey, Fix: input.Suggest(key, keys)})
		case value != "" && !valid(value): // null removes an entry
			v.add(field+"."+key, "%s", fix)
		}
	}
}

func isQuantity(text string) bool {
	quantity, err := resource.ParseQuantity(text)
	return err == nil && quantity.Sign() >= 0
}

// isThreshold accepts a percentage, or a quantity other than zero. A threshold is turned off with 0%.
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
