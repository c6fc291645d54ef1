package main

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
	corev1 "k8s.io/api/core/v1"
)

// candidate is an address that VMware Tools reports on a virtual NIC.
type candidate struct {
	address netip.Addr
	network string
}

// chooseAddresses gives the host name and, for each family, at most one internal and one external address.
// The kubelet's --node-ip plays no part. Addresses in static come first among equals.
func chooseAddresses(guest *types.GuestInfo, static []netip.Addr, families []string, rules addressRules) ([]corev1.NodeAddress, error) {
	if guest == nil || guest.HostName == "" {
		return nil, errors.New("VM Guest hostname is empty")
	}
	if len(guest.Net) == 0 {
		return nil, errors.New("VM GuestNicInfo is empty")
	}
	all := candidates(guest.Net, static)
	if rules.InternalNetwork != "" && rules.ExternalNetwork != "" &&
		len(onNetwork(all, rules.InternalNetwork))+len(onNetwork(all, rules.ExternalNetwork)) == 0 {
		return nil, errors.New("unable to find suitable IP address for node")
	}

	chosen := []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: guest.HostName}}
	for _, family := range families {
		ofFamily := filter(all, func(c candidate) bool { return c.address.Is4() == (family == "ipv4") })
		internal, anyInternal, err := match(ofFamily, rules.InternalCIDRs, rules.ExcludedInternalCIDRs, rules.InternalNetwork)
		if err != nil {
			return nil, err
		}
		external, anyExternal, err := match(ofFamily, rules.ExternalCIDRs, rules.ExcludedExternalCIDRs, rules.ExternalNetwork)
		if err != nil {
			return nil, err
		}
		if len(internal)+len(external) == 0 {
			internal, external = anyInternal, anyExternal
		}
		if len(internal)+len(external) == 0 {
			return nil, fmt.Errorf("unable to find suitable IP address for node %s with IP family %s", guest.HostName, family)
		}
		if len(internal) > 0 {
			chosen = append(chosen, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: internal[0].address.String()})
		}
		if len(external) > 0 {
			chosen = append(chosen, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: external[0].address.String()})
		}
	}
	return chosen, nil
}

func candidates(nics []types.GuestNicInfo, static []netip.Addr) []candidate {
	var first, rest []candidate
	for _, nic := range nics {
		for _, text := range nic.IpAddress {
			address, err := netip.ParseAddr(text)
			switch {
			case err != nil, nic.DeviceConfigId == -1, !address.IsGlobalUnicast():
			case slices.Contains(static, address):
				first = append(first, candidate{address, nic.Network})
			default:
				rest = append(rest, candidate{address, nic.Network})
			}
		}
	}
	return append(first, rest...)
}

// match applies one side's rules. It returns the candidates that they select, and all that they do not exclude.
func match(all []candidate, cidrs, excludedCIDRs, network string) (selected, allowed []candidate, err error) {
	wanted, err := parseCIDRs(cidrs)
	if err != nil {
		return nil, nil, err
	}
	excluded, err := parseCIDRs(excludedCIDRs)
	if err != nil {
		return nil, nil, err
	}
	allowed = filter(all, func(c candidate) bool {
		return !slices.ContainsFunc(excluded, func(p netip.Prefix) bool { return p.Contains(c.address) })
	})
	for _, prefix := range wanted {
		selected = append(selected, filter(allowed, func(c candidate) bool { return prefix.Contains(c.address) })...)
	}
	return append(selected, onNetwork(allowed, network)...), allowed, nil
}

func onNetwork(all []candidate, name string) []candidate {
	return filter(all, func(c candidate) bool { return name != "" && strings.EqualFold(c.network, name) })
}

// parseCIDRs reads a comma-separated list. As upstream, a space after a comma is an error.
func parseCIDRs(list string) ([]netip.Prefix, error) {
	if list == "" {
		return nil, nil
	}
	var prefixes []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, err
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}
