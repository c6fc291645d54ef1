package toyaml

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

func FuzzDisplayIsCleanAndReadsBack(f *testing.F) {
	for _, seed := range []string{
		"", "a\u202eb", "\x1b[2J", "one\n two\n", "\n", " a\nb", "no", "Off", "007", "1e3", "1:20", "~", "<<", "2026-01-02",
		"a: b # c",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		data, _ := json.Marshal(map[string][]string{"value": {text}})
		root, err := Tree(data)
		if err != nil {
			t.Fatal(err)
		}
		written, err := Display(root)
		if err != nil || term.Clean(string(written)) != string(written) {
			t.Fatalf("wrote %q, %v", written, err)
		}
		if read, err := yaml.YAMLToJSON(written); err != nil || string(read) != string(data) {
			t.Errorf("%s reads back as %s, %v; want %s", written, read, err, data)
		}
	})
}
