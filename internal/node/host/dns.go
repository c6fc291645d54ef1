package host

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// HostsEntry returns the address that /etc/hosts gives a name.
func (h *Host) HostsEntry(name string) (address string, found bool) {
	for _, words := range h.wordsByLine("/etc/hosts") {
		if slices.ContainsFunc(words[1:], func(word string) bool { return strings.EqualFold(word, name) }) {
			return words[0], true
		}
	}
	return "", false
}

// PodsResolve reports whether a pod with the node's DNS settings finds a name. resolvConf is the kubelet's, if that is set.
func (h *Host) PodsResolve(ctx context.Context, resolvConf, name string) bool {
	// kubeadm passes over systemd-resolved's stub, which also answers from /etc/hosts.
	const resolved = "/run/systemd/resolve/resolv.conf"
	if resolvConf == "" && h.Exists(resolved) {
		resolvConf = resolved
	} else if resolvConf == "" {
		resolvConf = "/etc/resolv.conf"
	}
	names, servers := []string{name}, []netip.AddrPort{}
	for _, words := range h.wordsByLine(resolvConf) {
		for _, word := range words[1:] {
			server, err := netip.ParseAddr(word)
			switch {
			case words[0] == "search" || words[0] == "domain":
				names = append(names, name+"."+word)
			case words[0] == "nameserver" && err == nil && !server.IsLoopback(): // a pod has a loopback of its own
				servers = append(servers, netip.AddrPortFrom(server, 53))
			}
		}
	}
	for _, server := range servers {
		for _, name := range names {
			known, err := h.Machine.AskDNS(ctx, server, name)
			if known {
				return true
			} else if err != nil {
				break
			}
		}
	}
	return false
}

// wordsByLine reads a file without its comments and empty lines. One that cannot be read has no lines, as for the resolver.
func (h *Host) wordsByLine(file string) (lines [][]string) {
	text, _ := h.ReadText(file)
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, words)
		}
	}
	return lines
}

// AskDNS speaks DNS itself, since Go's resolver cannot be kept from reading /etc/hosts.
func (running) AskDNS(ctx context.Context, server netip.AddrPort, name string) (bool, error) {
	rooted, err := dnsmessage.NewName(strings.TrimRight(name, ".") + ".")
	if err != nil {
		return false, err
	}
	for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA} {
		question := dnsmessage.Question{Name: rooted, Type: kind, Class: dnsmessage.ClassINET}
		answers, err := exchange(ctx, server, question)
		if err != nil { // a datagram can get lost
			answers, err = exchange(ctx, server, question)
		}
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(answers, func(answer dnsmessage.Resource) bool { return answer.Header.Type == kind }) {
			return true, nil
		}
	}
	return false, nil
}

func exchange(ctx context.Context, server netip.AddrPort, question dnsmessage.Question) ([]dnsmessage.Resource, error) {
	const limit, largest = 5 * time.Second, 4096
	query := dnsmessage.Message{
		Header: dnsmessage.Header{ID: uint16(rand.Uint32()), RecursionDesired: true}, Questions: []dnsmessage.Question{question},
	}
	packet, err := query.Pack()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	connection, err := new(net.Dialer).DialContext(ctx, "udp", server.String())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	if _, err := connection.Write(packet); err != nil {
		return nil, err
	}
	packet = make([]byte, largest)
	size, err := connection.Read(packet)
	if err != nil {
		return nil, err
	}
	var reply dnsmessage.Message
	err = reply.Unpack(packet[:size])
	return reply.Answers, err
}
