package controlplane

import (
	"cmp"
	"net"
	"net/netip"
)

// APIServerAddress is where an API server with those flags listens. fallback is the host if they name none.
func APIServerAddress(args Args, fallback string) string {
	address := cmp.Or(args.Value("advertise-address"), fallback)
	if bound, err := netip.ParseAddr(args.Value("bind-address")); err == nil && !bound.IsUnspecified() {
		address = bound.String()
	}
	return net.JoinHostPort(address, cmp.Or(args.Value("secure-port"), "6443"))
}
