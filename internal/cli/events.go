package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// protocolVersion is raised when a field or an event type changes its meaning. New ones may come without that.
const protocolVersion = 1

// The event types that only the command line has.
const (
	startedEvent  phases.EventType = "started"
	messageEvent  phases.EventType = "message"
	questionEvent phases.EventType = "question"
)

// eventLine is one line of --progress json.
type eventLine struct {
	Protocol int       `json:"protocol"`
	Time     time.Time `json:"time"`
	phases.Event
}

// eventStream writes progress as JSON lines, for a program that drives this one. A nil one writes nothing.
type eventStream struct {
	mu  sync.Mutex
	out io.Writer
	// partial is text that has no line end yet.
	partial string
}

func newEventStream(out io.Writer) *eventStream {
	s := &eventStream{out: out}
	s.send(phases.Event{Type: startedEvent, Message: programVersion()})
	return s
}

func (s *eventStream) send(event phases.Event) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(event)
}

func (s *eventStream) write(event phases.Event) {
	line, _ := json.Marshal(eventLine{protocolVersion, time.Now().UTC(), event}) // it holds only text
	_, _ = fmt.Fprintln(s.out, term.Clean(string(line)))
}

// Write makes a message of each line of text.
func (s *eventStream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := strings.Split(s.partial+string(data), "\n")
	s.partial = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		if line != "" {
			s.write(phases.Event{Type: messageEvent, Message: line})
		}
	}
	return len(data), nil
}

func (s *eventStream) flush() {
	if s != nil {
		_, _ = s.Write([]byte("\n"))
	}
}
