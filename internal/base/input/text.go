// Package input reads what users hand to the tool: text as people really save
// it, YAML and JSON within stated limits, and strict decoding that names file, line and fix.
package input

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

const notText, fixNotText = "is not UTF-8 or UTF-16 text", "save it as UTF-8"

// Text turns a file as editors and shells save it (UTF-8 or UTF-16, a byte order
// mark, CRLF or CR) into UTF-8 with LF line ends. It refuses text that is too dense to parse.
func Text(name string, data []byte) ([]byte, error) {
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return nil, diag.Problems{{File: name, Message: "is damaged UTF-16 text", Fix: fixNotText}}
		}
		data = decoded
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		if err := CheckEntries(name, data); err != nil {
			return nil, err
		}
		return data, nil
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			break
		}
	}
	return nil, diag.Problems{{File: name, Line: number, Message: notText, Fix: fixNotText}}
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
