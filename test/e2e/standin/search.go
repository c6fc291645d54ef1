package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var errNoVM = errors.New("no VM found")

// findMachine picks a Node's VM: by its provider ID if it has one, and otherwise by its name.
func findMachine(node *corev1.Node, all []machine) (machine, error) {
	if node.Spec.ProviderID != "" {
		return withUUID(all, strings.TrimPrefix(node.Spec.ProviderID, providerName+"://"))
	}
	// A hit on the system UUID is only remembered under the guest's host name, so it does not rescue another name.
	if own, err := withUUID(all, node.Status.NodeInfo.SystemUUID); err == nil && own.hostName() == node.Name {
		return own, nil
	}
	named := filter(all, func(m machine) bool { return m.hostName() == node.Name })
	if len(named) > 0 {
		first := named[0]
		if len(filter(named, func(m machine) bool { return m.datacenter == first.datacenter })) > 1 {
			return machine{}, fmt.Errorf("multiple VMs found with host name %s", node.Name)
		}
		return first, nil
	}
	if found := filter(all, func(m machine) bool { return m.Guest != nil && m.Guest.IpAddress == node.Name }); len(found) > 0 {
		return found[0], nil
	}
	return machine{}, errNoVM
}

func withUUID(all []machine, uuid string) (machine, error) {
	for _, candidate := range []string{uuid, swapBytes(uuid)} {
		found := filter(all, func(m machine) bool { return uuid != "" && strings.EqualFold(m.Summary.Config.Uuid, candidate) })
		if len(found) > 0 {
			return found[0], nil
		}
	}
	return machine{}, errNoVM
}

// swapBytes reverses the bytes within each of a UUID's first three groups.
func swapBytes(uuid string) string {
	groups := strings.Split(uuid, "-")
	for i, group := range groups[:min(3, len(groups))] {
		pairs := slices.Collect(slices.Chunk([]byte(group), 2))
		slices.Reverse(pairs)
		groups[i] = string(slices.Concat(pairs...))
	}
	return strings.Join(groups, "-")
}

func (m machine) hostName() string {
	if m.Guest == nil {
		return ""
	}
	return m.Guest.HostName
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
