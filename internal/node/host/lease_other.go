//go:build !linux

package host

import "net/netip"

// leasedAddresses knows of none: only Linux runs a node.
func leasedAddresses() (map[int][]netip.Addr, error) { return nil, nil }
