package input

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// ReadFile reads a configuration file as UTF-8 text with LF line ends.
func ReadFile(path string) ([]byte, error) { return readText(path, MaxFileSize) }

// ReadDump reads like ReadFile, with the higher limit of files that grow with the cluster.
func ReadDump(path string) ([]byte, error) { return readText(path, MaxDumpSize) }

func readText(path string, limit int64) ([]byte, error) {
	data, err := readBytes(path, limit)
	if err != nil {
		return nil, err
	}
	return Text(path, data)
}

// ReadBytes reads a file of at most MaxFileSize as it is.
func ReadBytes(path string) ([]byte, error) { return readBytes(path, MaxFileSize) }

func readBytes(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	return readLimited(path, file, limit)
}

// ReadFileOrStdin is ReadFile, except that the path - stands for stdin, which has the limit of ReadDump.
// name is what a problem calls the file.
func ReadFileOrStdin(path string, stdin io.Reader) (name string, text []byte, err error) {
	if path != "-" || stdin == nil {
		text, err = ReadFile(path)
		return path, text, err
	}
	name = "standard input"
	text, err = readLimited(name, stdin, MaxDumpSize)
	if err == nil {
		text, err = Text(name, text)
	}
	return name, text, err
}

// StreamDump gives a dump that is JSON and larger than MaxFileSize to stream, so that it is never in memory as a whole.
// Any other goes to whole, as it is. The file is read once, and so may be a pipe.
func StreamDump(path string, stream func(*JSONStream) error, whole func(data []byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	source, err := withLimit(path, file, MaxDumpSize)
	if err != nil {
		return err
	}
	buffered := bufio.NewReaderSize(source, MaxFileSize+1)
	head, err := buffered.Peek(MaxFileSize + 1)
	if errors.Is(err, io.EOF) {
		return whole(head)
	} else if err != nil {
		return err
	}

	decoder := unicode.BOMOverride(transform.Nop)
	if order, ok := utf16Order(head); ok {
		decoder = unicode.UTF16(order, unicode.UseBOM).NewDecoder()
	}
	if start, _, _ := transform.Bytes(decoder, head[:1024]); StartsAsJSON(start) {
		return stream(NewJSONStream(path, transform.NewReader(buffered, decoder)))
	}
	data, err := readAll(buffered, source.size)
	if err != nil {
		return err
	}
	return whole(data)
}

func readLimited(name string, stream io.Reader, limit int64) ([]byte, error) {
	source, err := withLimit(name, stream, limit)
	if err != nil {
		return nil, err
	}
	return readAll(source, source.size)
}

// readAll allocates once where the size is known.
func readAll(stream io.Reader, size int64) ([]byte, error) {
	if size == 0 {
		return io.ReadAll(stream)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err := buffer.ReadFrom(stream)
	return buffer.Bytes(), err
}

// limitedReader fails past its limit. Its errors, except io.EOF, name the file.
type limitedReader struct {
	name   string
	stream io.Reader
	// size is 0 where it is not known, as for a pipe.
	size, limit, read int64
}

// withLimit refuses a regular file by its size, before any of it is read.
func withLimit(name string, stream io.Reader, limit int64) (*limitedReader, error) {
	reader := &limitedReader{name: name, stream: stream, limit: limit}
	if file, ok := stream.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			reader.size = info.Size()
		}
	}
	if reader.size > limit {
		return nil, tooLarge(name, limit)
	}
	return reader, nil
}

func (r *limitedReader) Read(buffer []byte) (int, error) {
	n, err := r.stream.Read(buffer)
	r.read += int64(n)
	switch {
	case r.read > r.limit:
		return 0, tooLarge(r.name, r.limit)
	case err != nil && !errors.Is(err, io.EOF):
		return n, unreadable(r.name, err)
	}
	return n, err
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return diag.Problems{{File: name, Message: "cannot be read: " + err.Error(), Fix: "check the path and the file's permissions"}}
}
