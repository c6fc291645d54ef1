package identity

import (
	"net/netip"
	"slices"
)

// Moves reports whether a node that has those addresses would be at another under the plan: a family's
// first address differs, or no family is left. To gain or lose one of two families is no move.
func Moves(have, planned []netip.Addr) bool {
	kept := false
	for _, ip := range planned {
		first := slices.IndexFunc(have, func(other netip.Addr) bool { return other.Is4() == ip.Is4() })
		if first >= 0 && have[first] != ip {
			return true
		}
		kept = kept || first >= 0
	}
	return len(have) > 0 && len(planned) > 0 && !kept
}

// AddressRule says whether a Node's addresses satisfy the plan.
type AddressRule func(have, planned []netip.Addr) bool

// ExactAddresses is the rule for a new node.
func ExactAddresses(have, planned []netip.Addr) bool { return slices.Equal(have, planned) }

// KeptAddresses is the rule for a node that was changed in place. It is the one that the change was planned under.
func KeptAddresses(have, planned []netip.Addr) bool { return len(have) > 0 && !Moves(have, planned) }
