package credentials

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

func TestAPasswordThatYAMLWouldAlterIsRefused(t *testing.T) {
	for _, written := range []string{
		"!Winter 99", "! Winter", "!!Winter 99", "!!binary Winter", "!Winter", "&Winter 99", "&Winter", "*Winter", "!Winter '99'",
		"Winter #99", "Winter #", "#Winter", `"Winter\t99"`, `"Winter\x41"`, `"Winter\_"`, "|\n  Winter", ">\n  Winter",
		"Winter\n  99", "'Winter\n  99'", "'Winter''\n  99'", "\"Winter\n  99\"", "[Winter]", "Winter: 99", "@Winter", "null", "~",
	} {
		_, err := readFile(loginFile(t, "user: me\npassword: "+written+"\n"))
		if !diag.IsInput(err) || !strings.Contains(err.Error(), "quot") || strings.Contains(err.Error(), "Winter") {
			t.Errorf("%s: got %v", written, err)
		}
	}
	if _, err := readFile(loginFile(t, `user: "CORP\admin"`+"\npassword: x\n")); err == nil || !strings.Contains(err.Error(), ":1: user:") {
		t.Errorf("an escape in the user's name: got %v", err)
	}
}

func TestAPasswordIsReadAsItIsWritten(t *testing.T) {
	for text, want := range map[string]string{
		"user: me\npassword: Winter!99#&*\n":        "Winter!99#&*",
		"user: me\npassword: two words  # a note\n": "two words",
		"user: me #ops\npassword: a #since May\n":   "a",
		"user: me\npassword: a   #prod\n":           "a",
		`{user: me, password: "\xE9\U0001F600"}`:    "é\U0001F600",
		"user: me\npassword: 1.10\n":                "1.10",
		"user: me\npassword: !!str 0x1F\n":          "0x1F",
		"user: me\npassword:\n  no\n":               "no",
		"user: me\npassword: |-\n  !a #b\n":         "!a #b",
		"user: me\npassword: '!it''s \\t #1' #x\n":  `!it's \t #1`,
		"\ufeffpassword: é\\t\r\nuser: me\r\n":      `é\t`,
		"{user: é, password: a}":                    "a",
		`{"user":"me","password":"\"\\\u00e9"}`:     `"\é`,
	} {
		if account, err := readFile(loginFile(t, text)); err != nil || account.Password.Reveal() != want {
			t.Errorf("%q: got %q, %v; want %q", text, account.Password.Reveal(), err, want)
		}
	}
}
