package remote

import (
	"bytes"
	"context"
	"fmt"
	"io"
)

const (
	// takeScript unlinks the file first, so that a lost connection leaves nothing of it.
	takeScript = `{ rm -f "$1" && cat; } <"$1"`
	sendScript = `umask 077
mkdir -p "${1%/*}" && rm -f "$1" && cat >"$1" || { rm -f "$1"; exit 1; }`
)

func (m *sshMachine) TakeFile(ctx context.Context, name string, out io.Writer) error {
	return m.transfer(ctx, "read", name, call{script: newScript("take", takeScript, name), output: out})
}

func (m *sshMachine) SendFile(ctx context.Context, name string, in io.Reader) error {
	return m.transfer(ctx, "write", name, call{script: newScript("send", sendScript, name), stream: in})
}

func (m *sshMachine) transfer(ctx context.Context, verb, name string, call call) error {
	conn, err := m.acquire(ctx)
	if err != nil {
		return err
	}
	defer m.fleet.release(conn)
	result, err := m.run(ctx, conn, call)
	if err == nil && result.status != 0 {
		err = fmt.Errorf("%s %s:%s: %s", verb, m.node.Name, name, result.said)
	}
	return err
}

// diverter passes on what a script prints between its marks as it comes. All else, with the marks, goes to frame.
type diverter struct {
	frame, own io.Writer
	onError    func(error)
	// marks holds those that are yet to come.
	marks   []string
	pending []byte
}

func (s script) divert(frame, own io.Writer, onError func(error)) *diverter {
	return &diverter{frame: frame, own: own, onError: onError, marks: []string{"\n" + s.mark + "\n", "\n" + s.mark + " "}}
}

func (d *diverter) Write(data []byte) (int, error) {
	d.pending = append(d.pending, data...)
	if err := d.drain(); err != nil {
		d.onError(err)
		return 0, err
	}
	return len(data), nil
}

func (d *diverter) drain() error {
	for len(d.marks) > 0 {
		out, mark := d.frame, d.marks[0]
		if len(d.marks) == 1 {
			out = d.own
		}
		at := bytes.Index(d.pending, []byte(mark))
		if at < 0 {
			return d.pass(out, max(0, len(d.pending)-len(mark))) // the rest may be the start of the mark
		}
		if err := d.pass(out, at); err != nil {
			return err
		}
		if err := d.pass(d.frame, len(mark)); err != nil {
			return err
		}
		d.marks = d.marks[1:]
	}
	return d.pass(d.frame, len(d.pending))
}

func (d *diverter) pass(out io.Writer, count int) error {
	if count == 0 {
		return nil
	}
	_, err := out.Write(d.pending[:count])
	d.pending = d.pending[:copy(d.pending, d.pending[count:])]
	return err
}

// reportingReader tells a failure to read, which a script would take for the end of its input.
type reportingReader struct {
	io.Reader
	onError func(error)
}

func (r reportingReader) Read(data []byte) (int, error) {
	count, err := r.Reader.Read(data)
	if err != nil && err != io.EOF {
		r.onError(err)
	}
	return count, err
}
