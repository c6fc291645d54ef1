package host

import (
	"net"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// serveDNS is a stand-in for a name server that knows v4.example and v6.example.
func serveDNS(connection *net.UDPConn) {
	for packet := make([]byte, 512); ; {
		size, client, err := connection.ReadFromUDP(packet)
		var message dnsmessage.Message
		if err != nil || message.Unpack(packet[:size]) != nil {
			return
		}
		question := message.Questions[0]
		head := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
		switch question.Name.String() + " " + question.Type.String() {
		case "v4.example. TypeA":
			message.Answers = []dnsmessage.Resource{{Header: head, Body: &dnsmessage.AResource{A: [4]byte{192, 0, 2, 5}}}}
		case "v6.example. TypeAAAA":
			message.Answers = []dnsmessage.Resource{{Header: head, Body: &dnsmessage.AAAAResource{}}}
		}
		message.Response = true
		reply, _ := message.Pack()
		_, _ = connection.WriteToUDP(reply, client)
	}
}

func TestANameServerIsAskedWithoutTheHostsFile(t *testing.T) {
	connection, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	go serveDNS(connection)
	for name, want := range map[string]bool{"v4.example": true, "v6.example.": true, "other.example": false, "localhost": false} {
		known, err := running{}.AskDNS(t.Context(), connection.LocalAddr().(*net.UDPAddr).AddrPort(), name)
		if known != want || err != nil {
			t.Errorf("%s gives %t and %v, want %t", name, known, err, want)
		}
	}
}
