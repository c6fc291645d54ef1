package probe

import (
	"bytes"
	"context"
	"crypto/rand"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const pings, pingLimit = 3, 700 * time.Millisecond

func ping(ctx context.Context, address netip.Addr) Echo {
	network, request, reply := "ip4:icmp", icmp.Type(ipv4.ICMPTypeEcho), icmp.Type(ipv4.ICMPTypeEchoReply)
	if address.Is6() {
		network, request, reply = "ip6:ipv6-icmp", ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply
	}
	socket, err := icmp.ListenPacket(network, "")
	if err != nil {
		return NotSent
	}
	defer func() { _ = socket.Close() }()

	// A raw socket gets every ICMP packet of the machine, and the random payload tells ours.
	payload := []byte(rand.Text())
	for sequence := 0; sequence < pings && ctx.Err() == nil; sequence++ {
		message := icmp.Message{Type: request, Body: &icmp.Echo{Seq: sequence, Data: payload}}
		packet, err := message.Marshal(nil)
		if err == nil {
			_, err = socket.WriteTo(packet, &net.IPAddr{IP: address.AsSlice(), Zone: address.Zone()})
		}
		if err != nil {
			return NotSent
		}
		if awaitReply(socket, reply, payload) {
			return Answered
		}
	}
	return Unanswered
}

func awaitReply(socket *icmp.PacketConn, reply icmp.Type, payload []byte) bool {
	if socket.SetReadDeadline(time.Now().Add(pingLimit)) != nil {
		return false
	}
	buffer := make([]byte, 1500)
	for {
		length, _, err := socket.ReadFrom(buffer)
		if err != nil {
			return false
		}
		message, err := icmp.ParseMessage(reply.Protocol(), buffer[:length])
		if err != nil || message.Type != reply {
			continue
		}
		if echo, ok := message.Body.(*icmp.Echo); ok && bytes.Equal(echo.Data, payload) {
			return true
		}
	}
}
