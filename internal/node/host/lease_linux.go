package host

import (
	"encoding/binary"
	"math"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// leasedAddresses asks the kernel for the addresses that have a finite lifetime, by the index of their interface.
func leasedAddresses() (map[int][]netip.Addr, error) {
	answer, err := syscall.NetlinkRIB(syscall.RTM_GETADDR, syscall.AF_UNSPEC)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseNetlinkMessage(answer)
	if err != nil {
		return nil, err
	}
	leased := map[int][]netip.Addr{}
	for _, message := range messages {
		if message.Header.Type != syscall.RTM_NEWADDR {
			continue
		}
		var head unix.IfAddrmsg
		if _, err := binary.Decode(message.Data, binary.NativeEndian, &head); err != nil {
			return nil, err
		}
		attributes, err := syscall.ParseNetlinkRouteAttr(&message)
		if err != nil {
			return nil, err
		}
		if address, expires := lifetimeOf(attributes); expires {
			leased[int(head.Index)] = append(leased[int(head.Index)], address)
		}
	}
	return leased, nil
}

func lifetimeOf(attributes []syscall.NetlinkRouteAttr) (address netip.Addr, expires bool) {
	const forever = math.MaxUint32
	for _, attribute := range attributes {
		switch kind := attribute.Attr.Type; {
		// Where both are given, IFA_ADDRESS can be the peer's.
		case kind == syscall.IFA_LOCAL, kind == syscall.IFA_ADDRESS && !address.IsValid():
			address, _ = netip.AddrFromSlice(attribute.Value)
		case kind == syscall.IFA_CACHEINFO:
			var lifetime unix.IfaCacheinfo
			_, err := binary.Decode(attribute.Value, binary.NativeEndian, &lifetime)
			expires = err == nil && lifetime.Valid != forever
		}
	}
	return address, expires
}
