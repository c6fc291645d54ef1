package host

import (
	"bytes"
	"io"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
)

// redactor passes on whole lines, since a secret may arrive in two writes, and keeps the last ones.
type redactor struct {
	out     io.Writer
	partial []byte
	last    []string
}

func (r *redactor) Write(data []byte) (int, error) {
	r.partial = append(r.partial, data...)
	for {
		line, rest, whole := bytes.Cut(r.partial, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		r.emit(string(line))
		r.partial = rest
	}
}

func (r *redactor) flush() {
	if len(r.partial) > 0 {
		r.emit(string(r.partial))
		r.partial = nil
	}
}

func (r *redactor) emit(line string) {
	const kept = 8
	line = redact.Tokens(line)
	if r.out != nil {
		_, _ = io.WriteString(r.out, line+"\n") // a closed terminal must not stop kubeadm half way
	}
	if strings.HasPrefix(line, "error") {
		r.last = nil
	}
	if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "To see the stack trace") {
		r.last = append(r.last[max(0, len(r.last)+1-kept):], line)
	}
}

// cause is the end of the output, from kubeadm's last error on.
func (r *redactor) cause() string { return strings.Join(r.last, "\n") }
