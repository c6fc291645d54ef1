package input

import (
	"fmt"

	"go.yaml.in/yaml/v3"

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

// Limits on the shape of YAML and JSON, far above real files.
const (
	// maxDepth is how deep values may nest, aliases followed.
	maxDepth = 200
	// maxItems is for one list or mapping. Kubernetes supports 150,000 pods.
	maxItems = 250_000
	// A file may have maxEntries keys and items in all, or one for each bytesPerEntry if that is more.
	// Topologies, dumps and CRDs spend 15 bytes or more on each.
	maxEntries    = 1_000_000
	bytesPerEntry = 10
	// A file's aliases may expand to so many values, and to so much text.
	maxAliasValues = 1_000_000
	maxAliasBytes  = 64 << 20
)

var (
	tooDeep = fmt.Sprintf("nests deeper than the limit of %d levels", maxDepth)
	tooLong = fmt.Sprintf("has a list or mapping longer than the limit of %d items", maxItems)
)

const (
	fixWrongFile = "check that this is the file you meant"
	fixShape     = fixWrongFile + "; if so, write it with less nesting, shorter lists or fewer aliases"
)

// TooManySettings is the error for a file beyond MaxSettings.
func TooManySettings(name string) error {
	return diag.Problems{{File: name, Message: fmt.Sprintf("has more than the limit of %d settings", MaxSettings), Fix: fixWrongFile}}
}

func tooLarge(name string, limit int64) error {
	return diag.Problems{{File: name, Message: fmt.Sprintf("is larger than the limit of %d MiB", limit>>20), Fix: fixWrongFile}}
}

// CheckEntries refuses text that would take a parser hundreds of times its size in memory.
// It runs before any parser, so it counts the marks that can start a key or an item, also where they are only text.
func CheckEntries(name string, text []byte) error {
	entries := 0
	for i, char := range text {
		switch char {
		case ',', '[', '{':
			entries++
		case '-', ':', '?':
			// These need a space or a line break after them, and YAML has line breaks beyond ASCII.
			if i+1 < len(text) && (text[i+1] <= ' ' || text[i+1] > '~') {
				entries++
			}
		}
	}
	if limit := max(maxEntries, len(text)/bytesPerEntry); entries > limit {
		return diag.Problems{{
			File: name, Fix: fixWrongFile,
			Message: fmt.Sprintf("has more keys and list items than the limit of %d for a file of its size", limit),
		}}
	}
	return nil
}

type shapeLimits struct{ aliasValues, aliasBytes int }

func (l *shapeLimits) exceeded(node *yaml.Node, depth int, aliased bool) string {
	if aliased {
		l.aliasValues++
		l.aliasBytes += len(node.Value)
	}
	items := len(node.Content)
	if node.Kind == yaml.MappingNode {
		items /= 2
	}
	switch {
	case depth > maxDepth:
		return tooDeep
	case items > maxItems:
		return tooLong
	case l.aliasValues > maxAliasValues:
		return fmt.Sprintf("has aliases that expand to more than the limit of %d values", maxAliasValues)
	case l.aliasBytes > maxAliasBytes:
		return fmt.Sprintf("has aliases that expand to more than the limit of %d MiB", maxAliasBytes>>20)
	case node.Kind == yaml.AliasNode:
		return l.exceeded(node.Alias, depth+1, true)
	}
	for _, child := range node.Content {
		if message := l.exceeded(child, depth+1, aliased); message != "" {
			return message
		}
	}
	return ""
}
