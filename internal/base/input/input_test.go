package input

import (
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

func TestTextIsReadHoweverItWasSaved(t *testing.T) {
	const want = "name: Zürich\nport: 443\n"
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(want, "\n", "\r\n"))
		return text
	}
	for name, saved := range map[string]string{
		"BOM": "\ufeff" + want, "CR": strings.ReplaceAll(want, "\n", "\r"),
		"UTF-16LE": utf16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE without a mark": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
	} {
		if got, err := Text("f", []byte(saved)); err != nil || string(got) != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestWrongTextIsRefusedWithItsCause(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	longText := "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 65) + "]"
	for text, says := range map[string]string{
		"[" + strings.Repeat("0,", 1_000_001) + "]": "than the limit of 1000000 for a file of its size",
		strings.Repeat("- a\n", 3_500_000):          "than the limit of 1400000 for a file of its size",
		strings.Repeat("-\u0085", 1_000_001):        "than the limit of 1000000 for a file of its size",
		strings.Repeat("- a\n", 250_001):            "longer than the limit of 250000 items",
		longText:                                    "expand to more than the limit of 64 MiB",
		"a: 1\nb: Z\xfcrich\n":                      "f:2: is not UTF-8 or UTF-16 text",
		"\xff\xfea\x00b":                            "damaged UTF-16",
		"# nothing\n":                               "f: is empty",
		"a: 1\n---\nb: 2\n":                         "f:3: holds a second YAML document",
		"a:\n\tb: 1\n":                              "f:2: is not valid YAML",
		"password: *hunter2\n":                      "a value starts with *",
		"a: &a [*a]\n":                              "nests deeper than the limit of 200 levels",
		bomb:                                        "expand to more than the limit of 1000000 values",
		strings.Repeat("[", 20000):                  "nests deeper than the limit of 200 levels",
		strings.Repeat("[", 300) + strings.Repeat("]", 300): "nests deeper than the limit of 200 levels",
	} {
		_, err := OneDocument("f", []byte(text))
		if !diag.IsInput(err) || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.30q: got %v, want %q", text, err, says)
		}
	}
}

func TestAFileOverTheLimitIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big")
	if err := os.WriteFile(path, make([]byte, MaxFileSize+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); !diag.IsInput(err) || !strings.Contains(err.Error(), "limit of 16 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestALargeFileOfOrdinaryDensityPasses(t *testing.T) {
	if _, err := Text("f", []byte(strings.Repeat("  - name: w-1\n    bits: 24\n    up: true\n", 500_000))); err != nil {
		t.Error(err)
	}
}

func TestAFileOverTheLimitIsNotRead(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "big"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Truncate(MaxDumpSize + 1); err != nil {
		t.Fatal(err)
	}
	_, _, err = ReadFileOrStdin("-", file)
	if position, _ := file.Seek(0, io.SeekCurrent); position != 0 || !strings.Contains(fmt.Sprint(err), "limit of 512 MiB") {
		t.Errorf("got %v after %d bytes", err, position)
	}
	if _, err := readLimited("pipe", strings.NewReader(strings.Repeat("x", 1<<20+1)), 1<<20); !diag.IsInput(err) {
		t.Errorf("a stream of unknown size gave %v", err)
	}
}

type sample struct {
	Version string            `json:"version"`
	Port    uint16            `json:"port"`
	Enabled bool              `json:"enabled"`
	Address netip.Addr        `json:"address,omitzero"`
	Labels  map[string]string `json:"labels"`
	Items   []sample          `json:"items"`
}

func decodeSample(t *testing.T, text string) (*sample, diag.Problems) {
	t.Helper()
	document, err := OneDocument("f", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return Decode[sample](document, nil)
}

func TestTheFieldsTypeDecidesWhatAValueMeans(t *testing.T) {
	got, problems := decodeSample(t, "version: 1.30\nport: '443'\nenabled: Yes\nlabels: &l {a: 007, b: no}\n"+
		"items: [{labels: {<<: *l, b: on}}]")
	want := &sample{
		Version: "1.30", Port: 443, Enabled: true, Labels: map[string]string{"a": "007", "b": "no"},
		Items: []sample{{Labels: map[string]string{"a": "007", "b": "on"}}},
	}
	if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b netip.Addr) bool { return a == b })); diff != "" || len(problems) > 0 {
		t.Errorf("%v\n%s", problems, diff)
	}
}

func TestEveryProblemIsReportedWithLineFieldAndFix(t *testing.T) {
	_, problems := decodeSample(t, "Version: a\nport: 70000\nitems:\n- address: 192.0.2\n- enabled: true\n  enabled: false\nlabels: [a]\n")
	want := `f:1: Version: is not a known key
  fix: did you mean version?
f:2: port: 70000 is out of range
  fix: use a smaller number that is not negative
f:4: items[0].address: "192.0.2" is not an IP address
  fix: write it like 192.0.2.11 or 2001:db8::11
f:6: items[1].enabled: is already set on line 5
  fix: keep one of the two
f:7: labels: must be a mapping
  fix: write it as {key: value}, or as indented keys`
	if diff := cmp.Diff(want, problems.Error()); diff != "" {
		t.Error(diff)
	}
}

func FuzzAnyTextDecodesToJSONOrIsRefused(f *testing.F) {
	for _, seed := range []string{
		"port: 1\nitems: [{labels: {a: b}}]",
		"a: &a {b: .inf}\nlabels: {<<: [*a]}",
		"? [a]\n: b",
		"\xff\xfea\x00:\x00 \x001\x00",
		`{"address": "::1"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, err := Documents("f", data)
		if err != nil && !diag.IsInput(err) {
			t.Fatalf("not reported as wrong input: %v", err)
		}
		for _, document := range documents {
			typed, _ := JSONFor[sample](document)
			untyped, _ := document.JSON()
			if !json.Valid(typed) || !json.Valid(untyped) {
				t.Fatalf("not JSON: %s, %s", typed, untyped)
			}
		}
	})
}
