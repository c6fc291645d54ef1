package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// sums holds SHA-256 digests by path.
type sums map[string][sha256.Size]byte

func sumsOf(files map[string][]byte) sums {
	all := make(sums, len(files))
	for name, content := range files {
		if name != sumsFile {
			all[name] = sha256.Sum256(content)
		}
	}
	return all
}

// sha256sum marks with a leading backslash a line in which it has escaped the name.
var (
	escapeName   = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	unescapeName = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r")
)

// encode writes what `sha256sum -c` reads.
func (s sums) encode() []byte {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(s)) {
		digest, escaped := s[name], escapeName.Replace(name)
		if escaped != name {
			text = append(text, '\\')
		}
		text = append(hex.AppendEncode(text, digest[:]), "  "+escaped+"\n"...)
	}
	return text
}

func parseSums(file string, text []byte) (sums, error) {
	all, number := sums{}, 0
	for line := range strings.Lines(string(text)) {
		number++
		line, escaped := strings.CutPrefix(strings.TrimSuffix(line, "\n"), `\`)
		digits, name, _ := strings.Cut(line, "  ")
		if escaped {
			name = unescapeName.Replace(name)
		}
		digest, err := hex.DecodeString(digits)
		if err != nil || len(digest) != sha256.Size || !fs.ValidPath(name) || name == "." {
			return nil, diag.Problems{{File: file, Line: number, Message: "is not a checksum and a path within the bundle", Fix: fixDamage}}
		}
		all[name] = [sha256.Size]byte(digest)
	}
	return all, nil
}

// matches reports whether the content is what was rendered under that name.
func (s sums) matches(name string, content []byte) bool {
	digest, listed := s[name]
	return listed && digest == sha256.Sum256(content)
}
