package serve

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	spoolWrites = 10_000
	drainLimit  = time.Minute
)

// spool is a writer that never blocks or fails. When a connection goes silent, sshd stops reading for many minutes,
// which would hold dpkg or kubeadm in the middle of its work. What does not fit is dropped.
type spool struct {
	mu      sync.Mutex
	closed  bool
	queue   chan []byte
	written chan struct{}
}

func newSpool(out io.Writer) *spool {
	s := &spool{queue: make(chan []byte, spoolWrites), written: make(chan struct{})}
	go func() {
		for data := range s.queue {
			_, _ = out.Write(data)
		}
		close(s.written)
	}()
	return s
}

func (s *spool) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed && len(s.queue) < cap(s.queue) {
		s.queue <- bytes.Clone(data)
	}
	return len(data), nil
}

// drain waits for what is queued to be written.
func (s *spool) drain() {
	s.mu.Lock()
	s.closed = true
	close(s.queue)
	s.mu.Unlock()
	select {
	case <-s.written:
	case <-time.After(drainLimit):
	}
}
