package report

import "net/netip"

// The first address of each family becomes one of these.
var (
	firstIPv4 = netip.MustParseAddr("10.0.0.1")
	firstIPv6 = netip.MustParseAddr("2001:db8::1")
)

// linkLocalBits is how much of a link-local address stays, so that it is still one.
const linkLocalBits = 16

// address replaces an address. Two results share as many leading bits as their originals do, and that is all that they tell.
func (r *replacer) address(address netip.Addr) netip.Addr {
	return r.leadingBits(address, address.BitLen())
}

// prefix replaces a subnet, or an address with its prefix length.
func (r *replacer) prefix(prefix netip.Prefix) netip.Prefix {
	if prefix != prefix.Masked() {
		return netip.PrefixFrom(r.address(prefix.Addr()), prefix.Bits())
	}
	return netip.PrefixFrom(r.leadingBits(prefix.Addr(), prefix.Bits()), prefix.Bits()).Masked()
}

func (r *replacer) leadingBits(address netip.Addr, count int) netip.Addr {
	address = address.WithZone("")
	if !address.IsValid() || address.IsLoopback() || address.IsUnspecified() {
		return address
	}
	bytes, first, start := address.AsSlice(), firstIPv6.AsSlice(), 0
	if address.Is4() {
		first = firstIPv4.AsSlice()
	}
	if address.IsLinkLocalUnicast() {
		start = linkLocalBits
	}
	for i := start; i < count; i++ {
		before, bit := netip.PrefixFrom(address, i).Masked(), byte(0x80)>>(i%8)
		if _, seen := r.flipped[before]; !seen {
			r.flipped[before] = bytes[i/8]&bit != first[i/8]&bit
		}
		if r.flipped[before] {
			bytes[i/8] ^= bit
		}
	}
	replaced, _ := netip.AddrFromSlice(bytes) // it has an address's length
	return replaced
}
