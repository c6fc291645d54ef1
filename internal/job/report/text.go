package report

import (
	_ "embed"
	"net/netip"
	"regexp"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
)

var (
	// ownWords holds the words of this program's messages. `make docs` writes it.
	//go:embed words_own.txt
	ownWords string
	// foreignWords holds those of the messages that it passes on: from Go, vCenter, the kubelet and the API server.
	//go:embed words_foreign.txt
	foreignWords string

	vocabulary = sync.OnceValue(func() sets.Set[string] { return sets.New(strings.Fields(ownWords + foreignWords)...) })
)

const (
	// separators are all that stays between words.
	separators = `\s,;:()\[\]{}<>"'/=|\\` + "`"
	// A word may hold dots and dashes, but not at its ends.
	plainWord = `[^` + separators + `.-](?:[^` + separators + `]*[^` + separators + `.-])?`
	timestamp = `\d{4}-\d\d-\d\d(?:T\d\d:\d\d:\d\dZ)?`
	hex       = `[[:xdigit:]]+`
	// hexWithColons is an IPv6 address, a MAC address or a thumbprint.
	hexWithColons = `(?:(?:` + hex + `:)+:(?:` + hex + `(?::` + hex + `)*)?|:(?::` + hex + `)+|` + hex + `(?::` + hex + `){2,})(?:\.\d+)*`
	ipv4          = `\d{1,3}(?:\.\d{1,3}){3}\b`
)

var (
	wordPattern = regexp.MustCompile(timestamp + `\b|(?:` + hexWithColons + `|` + ipv4 + `)(?:/\d{1,3}\b)?|` + plainWord)
	// figurePattern matches counts and ports, versions, sizes and durations, and dates.
	figurePattern = regexp.MustCompile(
		`^(\d{1,5}|v?\d(\.\d{1,2}){1,2}|(\d{1,4}(\.\d{1,3})?(h|m|s|ms|[KMGT]iB?|%))+|` + timestamp + `)$`)
	versionPattern = regexp.MustCompile(`\bv?\d{1,2}(\.\d{1,3}){0,3}\b`)
)

func inVocabulary(word string) bool { return vocabulary().Has(strings.ToLower(word)) }

// text replaces the known names in free text, and every other word that is neither in the vocabulary nor a figure.
func (r *replacer) text(text string) string {
	text = redact.Logins(text)
	var out strings.Builder
	done := 0
	for words := wordPattern.FindAllStringIndex(text, -1); len(words) > 0; {
		replaced, count := r.firstPhrase(text, words)
		out.WriteString(text[done:words[0][0]] + replaced)
		done, words = words[count-1][1], words[count:]
	}
	return out.String() + text[done:]
}

// firstPhrase replaces the longest known name at the first of the words, or else that word. count is how many words it has taken.
func (r *replacer) firstPhrase(text string, words [][]int) (replaced string, count int) {
	for count = min(len(words), r.mostWords); count > 0; count-- {
		phrase := text[words[0][0]:words[count-1][1]]
		known, found := r.known[strings.ToLower(phrase)]
		switch {
		case found && strings.EqualFold(phrase, known.name):
			return r.replace(known.kind, phrase), count
		case found: // the name has separators at its ends
			return r.replace(known.kind, known.name), count
		}
	}
	return r.word(text[words[0][0]:words[0][1]]), 1
}

// word replaces one word, or a value of an enumeration such as a power state, unless it is in the vocabulary or a figure.
func (r *replacer) word(word string) string {
	if prefix, err := netip.ParsePrefix(word); err == nil {
		return r.prefix(prefix).String()
	}
	if _, err := netip.ParseAddr(word); err != nil && (inVocabulary(word) || figurePattern.MatchString(word)) {
		return word
	}
	return r.replace(wordKind, word)
}

// versionIn returns the numbers of a version. A suffix may name who built it.
func versionIn(text string) string { return versionPattern.FindString(text) }

// product cuts a text such as "Ubuntu 24.04.1 LTS" down to its first word and its version.
func (r *replacer) product(text string) string {
	return strings.TrimSpace(r.word(wordPattern.FindString(text)) + " " + versionIn(text))
}
