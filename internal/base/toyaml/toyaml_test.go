package toyaml

import (
	"encoding/json"
	"strings"
	"testing"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

func TestKeysAreSortedAndNumbersKept(t *testing.T) {
	text, err := FromJSON([]byte(`{"b": [9007199254740993, 0.5, "1", null], "a": "x\u0085y"}`))
	if want := "a: \"x\\Ny\"\nb:\n- 9007199254740993\n- 0.5\n- \"1\"\n- null\n"; err != nil || string(text) != want {
		t.Errorf("got %q, %v", text, err)
	}
}

func FuzzAnyTextReadsBack(f *testing.F) {
	for _, seed := range []string{
		"", "no", "1e3", "\x7f", "a\u0085b", "\u009b", "\u2028", "\ufeff", "\uffff", "größe 🙂", "one\n two\n",
		strings.Repeat("long ", 300),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		value := map[string]string{"key " + text: text}
		written, err := Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := json.Marshal(value)
		if read, err := yaml.YAMLToJSON(written); err != nil || string(read) != string(want) {
			t.Errorf("%q reads back as %s, %v; want %s", written, read, err, want)
		}
	})
}

func TestTaggedIndentsListsAndEditedDoesNot(t *testing.T) {
	tagged, err := Tagged(struct {
		Zones []string `yaml:"zones"`
		Port  int      `yaml:"port"`
	}{[]string{"a"}, 443})
	if want := "zones:\n  - a\nport: 443\n"; err != nil || string(tagged) != want {
		t.Errorf("got %q, %v; want %q", tagged, err, want)
	}

	const file = "# by hand\n\nzones:\n- a # first\nport: 443\n"
	var root yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(file), &root); err != nil {
		t.Fatal(err)
	}
	if edited, err := Edited(&root); err != nil || string(edited) != file {
		t.Errorf("got %q, %v; want %q", edited, err, file)
	}
}
