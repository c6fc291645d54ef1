//go:build benchup

package e2e

import (
	"bufio"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// standInHosts is one SSH server on loopback that answers for many nodes, which it tells apart by the user's name.
// It runs nothing: each node says that it has joined, has this program, and lacks nothing.
type standInHosts struct {
	// uuids holds each node's SMBIOS UUID, and digest is the program's.
	uuids  map[string]string
	digest string

	mutex sync.Mutex
	seen  hostTraffic
}

// hostTraffic is what the hosts have been asked. commands includes the one that each login runs.
type hostTraffic struct {
	commands, answers map[string]int
	requestBytes      int64
	faults            []error
}

// startStandInHosts writes the ssh_config that leads to them into a folder.
func startStandInHosts(t *testing.T, dir, program string, uuids map[string]string) *standInHosts {
	content, err := os.ReadFile(program)
	fatalIf(t, err)
	h := &standInHosts{uuids: uuids, digest: fmt.Sprintf("%x", sha256.Sum256(content))}
	h.takeTraffic()

	_, private, err := ed25519.GenerateKey(nil)
	fatalIf(t, err)
	key, err := ssh.NewSignerFromKey(private)
	fatalIf(t, err)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fatalIf(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go h.serve(conn, config)
		}
	}()

	var sections strings.Builder
	for name := range uuids {
		fmt.Fprintf(&sections, "Host %[1]s\nHostName 127.0.0.1\nUser %[1]s\n", name)
	}
	// BindAddress keeps ssh from the VMs' made-up addresses, whatever it is told.
	fmt.Fprintf(&sections, "Host *\nBindAddress 127.0.0.1\nPort %d\nUserKnownHostsFile %s/known_hosts\nGlobalKnownHostsFile /dev/null\n",
		listener.Addr().(*net.TCPAddr).Port, dir)
	fatalIf(t,
		os.WriteFile(dir+"/ssh_config", []byte(sections.String()), 0o600),
		os.WriteFile(dir+"/known_hosts", []byte(knownhosts.Line([]string{listener.Addr().String()}, key.PublicKey())+"\n"), 0o600))
	return h
}

// takeTraffic returns what has come since the last call.
func (h *standInHosts) takeTraffic() hostTraffic {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	seen := h.seen
	h.seen = hostTraffic{commands: map[string]int{}, answers: map[string]int{}}
	return seen
}

func (h *standInHosts) record(change func(*hostTraffic)) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	change(&h.seen)
}

func (h *standInHosts) serve(conn net.Conn, config *ssh.ServerConfig) {
	defer conn.Close()
	login, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return // ssh says why
	}
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		if session, requests, err := offer.Accept(); err == nil {
			go h.serveSession(login.User(), session, requests)
		}
	}
}

func (h *standInHosts) serveSession(node string, session ssh.Channel, requests <-chan *ssh.Request) {
	defer session.Close()
	for request := range requests {
		_ = request.Reply(request.Type == "exec", nil)
		if request.Type != "exec" {
			continue
		}
		h.record(func(seen *hostTraffic) { seen.commands[node]++ })
		if err := h.answer(node, string(request.Payload), session); err != nil {
			h.record(func(seen *hostTraffic) { seen.faults = append(seen.faults, fmt.Errorf("%s: %w", node, err)) })
		}
		_, _ = session.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{}))
		return
	}
}

// scriptMark finds the line that a script of internal/remote prints before and after its output.
var scriptMark = regexp.MustCompile(`kubeadm-vsphere-[A-Z2-7]{26}`)

// answer prints what the script on the first line of the input would.
func (h *standInHosts) answer(node, command string, session ssh.Channel) error {
	input := bufio.NewReader(session)
	script, err := input.ReadString('\n')
	if err != nil {
		return err
	}
	time.Sleep(scaleLatency)
	mark := scriptMark.FindString(script)
	fmt.Fprintf(session.Stderr(), "\n%s\n", mark)
	fmt.Fprintf(session, "\n%s\n", mark)
	defer fmt.Fprintf(session, "\n%s 0\n", mark)

	switch {
	case strings.HasSuffix(command, " connect"):
		fmt.Fprintf(session, "process 1\nuser 0\nmachine %s\nuuid %s\nlocal %s\nready\n", runtime.GOARCH, h.uuids[node], h.digest)
		_, _ = io.Copy(io.Discard, input) // until the connection is given up
		return nil
	case strings.Contains(script, "'host' 'report'"), strings.Contains(script, "'host' 'certs'"):
		return h.report(node, input, session)
	}
	return errors.New("the stand-in knows no such command: " + command)
}

// standInReport serves both commands, since the result of `host certs` is a part of that of `host report`.
const standInReport = `{"node": %[1]q, "stage": "joined", "findings": [],
  "certificates": [{"node": %[1]q, "name": "kubelet.conf", "starts": %[2]q, "expires": %[3]q}]}`

func (h *standInHosts) report(node string, input io.Reader, output io.Writer) error {
	request := json.NewDecoder(input)
	if err := request.Decode(&struct{}{}); err != nil {
		return err
	}
	h.record(func(seen *hostTraffic) {
		seen.answers[node]++
		seen.requestBytes += request.InputOffset()
	})
	now := time.Now()
	_, err := fmt.Fprintf(output, standInReport, node, now.Add(-time.Hour).Format(time.RFC3339), now.AddDate(1, 0, 0).Format(time.RFC3339))
	return err
}
