package report

import (
	_ "embed"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"unicode"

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
	// A word may hold question marks, dots and dashes, but not at its ends.
	plainWord = `[^` + separators + `?.-](?:[^` + separators + `]*[^` + separators + `?.-])?`
	pathPart  = `/[^` + separators + `]+`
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
	versionPattern = regexp.MustCompile(`\bv?\d{1,4}(\.\d{1,3}){0,3}\b`)
	// homePattern matches a path in a home folder, without its last part if that is below the user's name.
	homePattern = regexp.MustCompile(`\B/(?:home|Users)(?:(?:` + pathPart + `)+/|` + pathPart + `)`)
)

func inVocabulary(word string) bool { return vocabulary().Has(strings.ToLower(word)) }

// text replaces the known names in free text, and every other word that is neither in the vocabulary nor a figure.
func (r *replacer) text(text string) string {
	text = redact.Logins(text)
	for _, folder := range homePattern.FindAllString(text, -1) {
		r.learnPhrase(fileKind, strings.Trim(folder, "/"))
	}
	var out strings.Builder
	done := 0
	for words := wordPattern.FindAllStringIndex(text, -1); len(words) > 0; {
		count, known := r.firstPhrase(text, words)
		start, end := words[0][0], words[count-1][1]
		gap, phrase := text[done:start], text[start:end]
		switch {
		case known == nil && count == 1:
			out.WriteString(gap + r.word(phrase))
		case known == nil:
			out.WriteString(gap + r.replace(wordKind, phrase))
		case strings.EqualFold(phrase, known.name):
			out.WriteString(gap + r.replace(known.kind, phrase))
		default: // the name is escaped here, or has separators at its ends
			out.WriteString(strings.TrimSuffix(gap, known.before) + r.replace(known.kind, known.name))
			if strings.HasPrefix(text[end:], known.after) {
				end += len(known.after)
			}
		}
		done, words = end, words[count:]
		if len(words) > 0 {
			done = min(done, words[0][0])
		}
	}
	return out.String() + text[done:]
}

// firstPhrase finds the longest known name at the first of the words, and says how many words it takes.
// known is nil for a single other word, and for a name with a suffix, such as "Red Team.vmdk".
func (r *replacer) firstPhrase(text string, words [][]int) (count int, known *knownName) {
	for count = min(len(words), r.mostWords); count > 0; count-- {
		start, last := words[0][0], words[count-1]
		if name, found := r.known[strings.ToLower(text[start:last[1]])]; found {
			return count, &name
		}
		if count > 1 && r.knowsStart(text[start:last[0]], text[last[0]:last[1]]) {
			return count, nil
		}
	}
	return 1, nil
}

// knowsStart reports whether a known name is made of these words and a first part of the last.
func (r *replacer) knowsStart(words, last string) bool {
	for i, letter := range last {
		if i == 0 || unicode.IsLetter(letter) {
			continue
		}
		if _, found := r.known[strings.ToLower(words+last[:i])]; found {
			return true
		}
	}
	return false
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
