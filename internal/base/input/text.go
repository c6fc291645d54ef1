// Package input reads what users hand to the tool: text as people really save
// it, YAML within stated limits, and strict decoding that names file, line and fix.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// Limits on a file's size, far above real files.
const (
	// MaxFileSize applies to configuration files and manifests.
	MaxFileSize = 16 << 20
	// MaxDumpSize applies to what grows with the cluster: topologies and dumps of objects.
	MaxDumpSize = 512 << 20
)

// MaxSettings limits the keys of another program's configuration, each of which may be looked up and reported.
const MaxSettings = 2000

const fixWrongFile = "check that this is the file you meant"

// TooManySettings is the error for a file beyond MaxSettings.
func TooManySettings(name string) error {
	return diag.Problems{{File: name, Message: fmt.Sprintf("has more than the limit of %d settings", MaxSettings), Fix: fixWrongFile}}
}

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

func readLimited(name string, stream io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(stream, limit+1))
	if err != nil {
		return nil, unreadable(name, err)
	}
	if int64(len(data)) > limit {
		return nil, diag.Problems{{File: name, Message: fmt.Sprintf("is larger than the limit of %d MiB", limit>>20), Fix: fixWrongFile}}
	}
	return data, nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return diag.Problems{{File: name, Message: "cannot be read: " + err.Error(), Fix: "check the path and the file's permissions"}}
}

// Text turns a file as editors and shells save it (UTF-8 or UTF-16, a byte order
// mark, CRLF or CR) into UTF-8 with LF line ends.
func Text(name string, data []byte) ([]byte, error) {
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return nil, diag.Problems{{File: name, Message: "is damaged UTF-16 text", Fix: "save it as UTF-8"}}
		}
		data = decoded
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return data, nil
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			break
		}
	}
	return nil, diag.Problems{{File: name, Line: number, Message: "is not UTF-8 or UTF-16 text", Fix: "save it as UTF-8"}}
}

// utf16Order recognises UTF-16 by its byte order mark or, without one, by two ASCII characters.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
	case data[0] == 0xff && data[1] == 0xfe, len(data) >= 4 && data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xfe && data[1] == 0xff, len(data) >= 4 && data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}
